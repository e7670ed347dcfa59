//! Gives addresses to the variables and functions of a module, each when it is first named.

use rustc_hash::FxHashMap;

use super::symbol::variable_name;
use super::text::Module;
use crate::program::{Error, Memory, SourceFile, Space, Span, Type, Variable, VariableId};
use crate::syntax::cursor::{Cursor, Kind, Number, Token};
use crate::syntax::limits;
use crate::syntax::ptx::item::{self, Declaration, Storage};
use crate::syntax::ptx::statement;

/// Functions lie below local memory, where no access is valid.
const FUNCTIONS: u64 = 0x1000_0000;

/// It outlives a module, so that two compilations of one file get the same layout.
#[derive(Clone, Default)]
pub struct Linker {
    pub memory: Memory,
    pub sources: Vec<SourceFile>,
    /// The path by which a `.file` names the user's `.cu` file; `None` if the user gave PTX.
    pub compiled_from: Option<String>,
    variables: FxHashMap<String, VariableId>,
    /// Those whose address is taken.
    pub functions: Vec<String>,
    /// Variables declared as bytes, whose elements are to be judged by their accesses.
    pub untyped: Vec<VariableId>,
    initial_bytes: u64,
}

impl Linker {
    pub fn new(sources: Vec<SourceFile>, compiled_from: Option<String>) -> Self {
        Linker { sources, compiled_from, ..Linker::default() }
    }

    pub fn find(&self, symbol: &str) -> Option<VariableId> {
        self.variables.get(symbol).copied()
    }

    /// For each variable, its name in `module`, if that defines it.
    pub fn symbols(&self, module: &Module) -> Vec<Option<String>> {
        let mut symbols = vec![None; self.memory.variables().len()];
        for (symbol, id) in &self.variables {
            symbols[id.index()] = module.variables.contains_key(&**symbol).then(|| symbol.clone());
        }
        symbols
    }

    /// The variable under this key, which `make` describes if it is new.
    pub fn declare(
        &mut self,
        key: &str,
        make: impl FnOnce() -> Variable,
    ) -> Result<VariableId, Error> {
        if let Some(id) = self.find(key) {
            return Ok(id);
        }
        let variable = make();
        let untyped = variable.element == Type::U8 && !variable.constant;
        let id = self.memory.declare(variable)?;
        self.untyped.extend(untyped.then_some(id));
        self.variables.insert(key.into(), id);
        Ok(id)
    }

    /// The constant structures that nvcc keeps under names such as `kernel$6`.
    pub fn literals(&self) -> Vec<(u64, Vec<u8>)> {
        let is_literal = |symbol: &str| {
            let numbered =
                symbol.rsplit_once('$').is_some_and(|(_, end)| end.parse::<u32>().is_ok());
            self.compiled_from.is_some() && numbered && !symbol.starts_with('$')
        };
        let ids = self.variables.iter().filter(|(symbol, _)| is_literal(symbol)).map(|(_, &id)| id);
        ids.map(|id| (self.memory.address(id), self.memory.variable(id).initial.clone())).collect()
    }

    pub fn function_address(&mut self, symbol: &str) -> u64 {
        let index = self.functions.iter().position(|known| known == symbol).unwrap_or_else(|| {
            self.functions.push(symbol.into());
            self.functions.len() - 1
        });
        FUNCTIONS + 16 * index as u64
    }

    pub fn function_at(&self, address: u64) -> Option<&str> {
        self.functions.get((address.checked_sub(FUNCTIONS)? / 16) as usize).map(|name| &**name)
    }

    /// The index among the sources of a file that `.file` names.
    pub fn source(&mut self, path: &str) -> u32 {
        if self.compiled_from.as_deref() == Some(path) {
            return 0;
        }
        let known = self.sources.iter().skip(1).position(|source| source.path == path);
        known.map(|index| index as u32 + 1).unwrap_or_else(|| {
            self.sources.push(SourceFile { path: path.into(), text: String::new() });
            self.sources.len() as u32 - 1
        })
    }

    /// Declares a variable under `key`, and every variable that its initialiser leads to.
    pub fn define<'m, 'a>(
        &mut self,
        module: &'m Module<'a>,
        key: &str,
        declaration: &'m Declaration<'a>,
    ) -> Result<VariableId, Error> {
        let mut unfilled = Vec::new();
        let id = self.place(key, declaration, &mut unfilled)?;
        while let Some((id, declaration)) = unfilled.pop() {
            let mut bytes = Vec::new();
            each_initial(declaration, &mut |cursor| {
                let value = self.initial(module, cursor, &mut unfilled)?;
                item::push_initial(&mut bytes, declaration.element, value);
                Ok(())
            })?;
            self.initial_bytes += bytes.len() as u64;
            if bytes.len() as u64 > self.memory.variable(id).bytes {
                return Err(declaration.name.error("there are more values than elements"));
            } else if self.initial_bytes > limits::INITIAL_BYTES {
                let limit = limits::INITIAL_BYTES >> 20;
                return Err(declaration
                    .name
                    .error(format!("initialisers pass the limit of {limit} MB")));
            }
            self.memory.set_initial(id, bytes);
        }
        Ok(id)
    }

    fn place<'m, 'a>(
        &mut self,
        key: &str,
        declaration: &'m Declaration<'a>,
        unfilled: &mut Vec<(VariableId, &'m Declaration<'a>)>,
    ) -> Result<VariableId, Error> {
        if let Some(id) = self.find(key) {
            return Ok(id);
        }
        let Declaration { name, storage, element, .. } = *declaration;
        let space = match storage {
            Storage::Shared => Space::Shared,
            Storage::Global | Storage::Constant => Space::Global,
            _ => return Err(name.error("this state space is supported only inside a function")),
        };
        let mut length = declaration.length.unwrap_or(0);
        if declaration.length.is_none() {
            each_initial(declaration, &mut |cursor| {
                length += 1;
                item::skip_to_comma(cursor)
            })?;
        }
        // PTX does not say whether a C++ integer has a sign; most have.
        let element = if self.compiled_from.is_some() { element.signed() } else { element };
        // Compilers keep strings and constant structures under such names.
        let is_literal = declaration.initialiser.is_some()
            && (name.text.contains('$') || name.text.starts_with("__unnamed_"));
        let span = if self.compiled_from.is_some() { Span::default() } else { name.span };
        let id = self.declare(key, || Variable {
            constant: storage == Storage::Constant || is_literal,
            span,
            ..Variable::new(variable_name(name.text), space, element, length)
        })?;
        unfilled.push((id, declaration));
        Ok(id)
    }

    /// `5`, `f`, `generic(x)+4`, or one byte of such an address, as in `0xFF00(x)`.
    fn initial<'m, 'a>(
        &mut self,
        module: &'m Module<'a>,
        cursor: &mut Cursor<'a>,
        unfilled: &mut Vec<(VariableId, &'m Declaration<'a>)>,
    ) -> Result<Number, Error> {
        let mut mask = None;
        if cursor.peek().kind != Kind::Word {
            let number = cursor.number()?;
            if !cursor.eat("(") {
                return Ok(number);
            }
            mask = number.integer();
        }
        let generic = cursor.eat("generic") && cursor.eat("(");
        let name = cursor.word("a variable or a function")?;
        let address = match module.variables.get(name.text) {
            Some((declaration, _)) => {
                let id = self.place(name.text, declaration, unfilled)?;
                self.memory.address(id)
            }
            None => self.function_address(name.text),
        };
        if generic {
            cursor.expect(")")?;
        }
        let address = address.wrapping_add_signed(statement::offset(cursor)?);
        let Some(mask) = mask else { return Ok(Number::Integer(address)) };
        cursor.expect(")")?;
        Ok(Number::Integer((address & mask).wrapping_shr(mask.trailing_zeros())))
    }

    /// A buffer of the launch, or a variable of the module by its symbol or its source name.
    pub fn named(&mut self, module: &Module, name: Token) -> Result<VariableId, Error> {
        if let Some(id) = self.find(name.text) {
            return Ok(id);
        }
        let global =
            module.variables.values().filter(|(variable, _)| variable.storage != Storage::Shared);
        let symbols = global.map(|(variable, _)| variable);
        let (exact, others): (Vec<_>, Vec<_>) =
            symbols.partition(|variable| variable.name.text == name.text);
        let by_source_name =
            || others.into_iter().filter(|v| variable_name(v.name.text) == name.text).collect();
        match (if exact.is_empty() { by_source_name() } else { exact })[..] {
            [only] => self.define(module, only.name.text, only),
            [] => Err(name.error(format!("there is no global variable or buffer `{}`", name.text))),
            _ => Err(name.error(format!("`{}` is ambiguous: use its name in the PTX", name.text))),
        }
    }
}

fn each_initial<'a>(
    declaration: &Declaration<'a>,
    leaf: &mut dyn FnMut(&mut Cursor<'a>) -> Result<(), Error>,
) -> Result<(), Error> {
    declaration
        .initialiser
        .clone()
        .map_or(Ok(()), |mut cursor| item::each_initial(&mut cursor, leaf))
}
