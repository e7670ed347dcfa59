//! Litmus tests headed `CUDA`: a small part of CUDA C++, lowered as it is read.
//!
//! Every access in the text becomes one instruction; nothing is merged, moved or dropped.

mod atomic;
mod builtin;
mod code;
mod declaration;
mod expression;
mod flow;
mod inline;
mod query;
mod specifier;
mod statement;
mod thread;
mod types;
mod value;

use rustc_hash::{FxHashMap, FxHashSet};

use self::code::Code;
use self::statement::Targets;
use self::thread::{Kernel, Written};
use self::value::Expr;
use super::Options;
use super::cursor::{Cursor, Kind, Token};
use super::directive::Directives;
use crate::program::{Dialect, Error, Memory, Program, Register, Type};

/// A variable in a register, as a condition may name it.
struct Local {
    register: Register,
    ty: Type,
    depth: usize,
}

/// For each name, the outermost variables that have it.
type Locals<'a> = FxHashMap<&'a str, Vec<Local>>;

/// What is known about the body that is being read.
#[derive(Default)]
struct BodyState<'a> {
    assigned: FxHashSet<&'a str>,
    locals: Locals<'a>,
    targets: Targets<'a>,
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    memory: Memory,
    /// The file's names, then those of each open block.
    scopes: Vec<FxHashMap<&'a str, Expr>>,
    kernels: FxHashMap<&'a str, Kernel<'a>>,
    code: Code,
    body: BodyState<'a>,
    /// For each finished body.
    locals: Vec<Locals<'a>>,
    instructions: usize,
    initial_bytes: u64,
}

/// Reads a test into `program`, which has its source already.
pub fn parse<'a>(text: &'a str, options: &'a Options, program: &mut Program) -> Result<(), Error> {
    let mut cursor = Cursor::new(text);
    let line = cursor.expect("CUDA")?.span.line;
    let first = cursor.peek();
    while cursor.peek().span.line == line && !cursor.at_end() {
        cursor.bump();
    }
    program.name = cursor.since(first).text.into();
    let mut directives = Directives::read(text, line)?;
    if cursor.peek().kind == Kind::Text {
        program.description = cursor.bump().unquoted();
    }
    program.dialect = Dialect::CudaLitmus;
    let mut parser = Parser {
        cursor,
        memory: Memory::default(),
        scopes: vec![FxHashMap::default()],
        kernels: FxHashMap::default(),
        code: Code::default(),
        body: BodyState::default(),
        locals: Vec::new(),
        instructions: 0,
        initial_bytes: 0,
    };
    let placements = parser.items(&mut directives.launches, program)?;
    if let Some(launch) = &options.launch {
        directives.replace_launches(launch, program);
    }
    parser.start_threads(&placements, &directives.launches, program)?;
    parser.query(directives, program)?;
    program.memory = parser.memory;
    Ok(())
}

/// The error for a part of C++ that the dialect leaves to nvcc.
fn needs_cu_file(token: Token, things: &str) -> Error {
    token.error(format!("{things} are not part of a CUDA litmus test: use a `.cu` file"))
}

/// A name, less any `cuda::` and `std::` before it.
fn qualified_name<'a>(cursor: &mut Cursor<'a>, what: &str) -> Result<Token<'a>, Error> {
    loop {
        let name = cursor.word(what)?;
        if !cursor.eat("::") {
            return Ok(name);
        }
        if !matches!(name.text, "cuda" | "std") {
            return Err(needs_cu_file(name, &format!("the members of `{}`", name.text)));
        }
    }
}

impl<'a> Parser<'a> {
    /// Everything up to the condition. It gives the placement of each thread that has a body.
    fn items(
        &mut self,
        launches: &mut Vec<Cursor<'a>>,
        program: &mut Program,
    ) -> Result<Vec<Written>, Error> {
        let mut placements = Vec::new();
        while !super::condition::at_clauses(&self.cursor) {
            let (first, second) = (self.cursor.peek(), self.cursor.peek_ahead(1));
            match first.text {
                "#" => self.preprocessor_line()?,
                "using" => self.using()?,
                ";" | "static" => _ = self.cursor.bump(),
                "extern" if second.text == "\"C\"" => {
                    self.cursor.bump();
                    self.cursor.bump();
                }
                _ if first.text == "__global__" || second.text == "__global__" => {
                    let (name, kernel) = self.kernel()?;
                    if self.kernels.insert(name.text, kernel).is_some() {
                        return Err(name.error(format!("`{}` is already declared", name.text)));
                    }
                }
                _ if second.text == "<<<" => {
                    launches.push(self.cursor.clone());
                    while !self.cursor.eat(";") {
                        if self.cursor.at_end() {
                            return Err(self.cursor.expected("`;` after the launch"));
                        }
                        self.cursor.bump();
                    }
                }
                name if thread::thread_number(name).is_some() => {
                    placements.push(self.placed_thread(program)?);
                }
                _ if self.starts_type(&self.cursor) => self.declaration()?,
                _ => {
                    let known = "a declaration such as `int x;`, a thread such as \
                                 `P0 @ block 0 { ... }`, a `__global__` kernel or a condition";
                    return Err(
                        beyond_dialect(first).unwrap_or_else(|| self.cursor.expected(known))
                    );
                }
            }
        }
        Ok(placements)
    }

    fn start_threads(
        &mut self,
        placements: &[Written],
        launches: &[Cursor<'a>],
        program: &mut Program,
    ) -> Result<(), Error> {
        let resume = self.cursor.clone();
        let kernel = self.kernels.keys().min();
        match (placements, launches, kernel) {
            ([], [], None) => {
                return Err(resume.expected("a thread such as `P0 @ block 0 { ... }`, or a kernel"));
            }
            ([], [], Some(name)) => {
                let example = format!("// litmus: launch {name}<<<1, 32>>>(...)");
                return Err(resume.peek().error(format!("nothing is launched: add `{example}`")));
            }
            ([], ..) => {}
            (_, [], None) => return thread::seat(placements, program),
            _ => {
                let message = "a test has either a body for each thread or kernels, not both";
                return Err(launches.first().unwrap_or(&resume).peek().error(message));
            }
        }
        for launch in launches {
            self.cursor = launch.clone();
            self.launch(program)?;
            if !self.cursor.at_end() {
                self.cursor.expect(";")?;
            }
        }
        self.cursor = resume;
        Ok(())
    }

    fn lookup(&self, name: &str) -> Option<&Expr> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name))
    }

    fn bind(&mut self, name: Token<'a>, meaning: Expr) -> Result<(), Error> {
        match self.scopes.last_mut().and_then(|scope| scope.insert(name.text, meaning)) {
            Some(_) => Err(name.error(format!("`{}` is already declared", name.text))),
            None => Ok(()),
        }
    }

    /// The error for a name, just taken, that nothing has declared.
    fn unknown(&self, name: Token) -> Error {
        beyond_dialect(name).unwrap_or_else(|| match self.cursor.peek() {
            next if next.kind == Kind::Word => unknown_type(name),
            next if next.text == "=" => {
                name.error(format!("`{0}` is not declared: write `int {0} = ...`", name.text))
            }
            _ => name.error(format!("`{}` is not declared", name.text)),
        })
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        self.cursor.enter()?;
        let result = parse(self)?;
        self.cursor.leave();
        Ok(result)
    }

    fn scoped(&mut self, parse: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        self.scopes.push(FxHashMap::default());
        self.nested(parse)?;
        self.scopes.pop();
        Ok(())
    }

    /// Lends the parser to a callback that is handed a cursor.
    fn at_cursor<T>(&mut self, cursor: &mut Cursor<'a>, parse: impl FnOnce(&mut Self) -> T) -> T {
        std::mem::swap(&mut self.cursor, cursor);
        let result = parse(self);
        std::mem::swap(&mut self.cursor, cursor);
        result
    }

    /// Items with commas between them, up to and including `close`.
    fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut cursor = self.cursor.clone();
        let items = cursor.list(close, |cursor| self.at_cursor(cursor, &mut item));
        self.cursor = cursor;
        items
    }
}

/// The error for a keyword of C++ that the dialect lacks.
fn beyond_dialect(word: Token) -> Option<Error> {
    let things = match word.text {
        "struct" | "class" | "union" => "structs",
        "enum" => "enums",
        "template" | "typename" => "templates",
        "typedef" => "type aliases",
        "namespace" => "namespaces",
        "inline" | "__inline__" | "__forceinline__" | "__noinline__" | "__host__" => "functions",
        "extern" => "`extern` variables and dynamic shared memory",
        "static" => "`static` local variables",
        "alignas" | "__align__" | "__attribute__" => "attributes",
        _ => return None,
    };
    Some(needs_cu_file(word, things))
}

fn unknown_type(name: Token) -> Error {
    beyond_dialect(name).unwrap_or_else(|| {
        needs_cu_file(name, &format!("`{}` is not an arithmetic type, and other types", name.text))
    })
}
