//! The text of a launch: `k<<<GRID, BLOCK, SHARED>>>(ARGUMENTS)`, then perhaps `cluster(SIZE)`.

use itertools::Itertools;

use super::Call;
use super::linker::Linker;
use super::symbol::function_name;
use super::text::{Module, Routine, shape};
use crate::program::{Error, Launch, Space, Type, Variable};
use crate::syntax::cursor::{Cursor, Kind, Number, Token};
use crate::syntax::ptx::item::{self, Declaration};
use crate::syntax::ptx::spelling::{self, TYPES, Table};
use crate::syntax::ptx::statement;

/// The element types of buffers, as C++ spells them. PTX's names serve as well.
pub const C_TYPES: Table<Type> = &[
    ("int", Type::S32),
    ("unsigned", Type::U32),
    ("float", Type::F32),
    ("double", Type::F64),
    ("char", Type::S8),
    ("short", Type::S16),
    ("long", Type::S64),
    ("bool", Type::U8),
];

/// A launch, cut into its parts.
pub struct LaunchText<'a> {
    pub whole: Token<'a>,
    pub kernel: Token<'a>,
    /// What stands between `<<<` and `>>>`.
    pub configuration: Token<'a>,
    /// Commas between template arguments cut too, so join these again for a compiler.
    pub arguments: Vec<Token<'a>>,
    pub cluster: Option<[u32; 3]>,
}

impl<'a> LaunchText<'a> {
    pub fn parse(mut cursor: Cursor<'a>) -> Result<Self, Error> {
        let first = cursor.peek();
        let mut up_to = |end: &str| {
            let first = cursor.peek();
            while !cursor.at(end) && !cursor.at_end() {
                item::skip_brackets(&mut cursor)?;
            }
            let part = cursor.since(first);
            if part.text.is_empty() || !cursor.eat(end) {
                return Err(cursor.expected("a launch such as `k<<<2, 32>>>(x)`"));
            }
            Ok(part)
        };
        let (kernel, configuration) = (up_to("<<<")?, up_to(">>>")?);
        cursor.expect("(")?;
        let arguments = cursor.list(")", |cursor| {
            let first = cursor.peek();
            item::skip_to_comma(cursor).map(|()| cursor.since(first))
        })?;
        let cluster = if cursor.eat("cluster") { Some(size(&mut cursor)?) } else { None };
        let whole = cursor.since(first);
        cursor.eat(";");
        cursor.expect_end()?;
        Ok(LaunchText { whole, kernel, configuration, arguments, cluster })
    }

    /// Reads the launch for a `.ptx` file, where no compiler helps.
    pub fn resolve(&self, module: &Module, linker: &mut Linker) -> Result<Call, Error> {
        let kernel = find_kernel(module, self.kernel)?;
        let mut cursor = self.configuration.cursor();
        let grid = size(&mut cursor)?;
        cursor.expect(",")?;
        let block = size(&mut cursor)?;
        let shared = if cursor.eat(",") { cursor.count("the bytes of shared memory")? } else { 0 };
        cursor.expect_end()?;
        if self.arguments.len() != kernel.parameters.len() {
            let (wanted, found) = (kernel.parameters.len(), self.arguments.len());
            let message = format!("`{}` takes {wanted} arguments, not {found}", self.kernel.text);
            return Err(self.whole.error(message));
        }
        let mut arguments = Vec::new();
        for (index, (text, parameter)) in self.arguments.iter().zip(&kernel.parameters).enumerate()
        {
            let mut reader = ArgumentReader { module, linker, cursor: text.cursor(), index };
            arguments.push(reader.argument(parameter)?);
        }
        self.call(kernel, [grid, block], shared, arguments)
    }

    /// Checks the shape against what the kernel demands.
    pub fn call(
        &self,
        kernel: &Routine,
        [grid, block]: [[u32; 3]; 2],
        dynamic_shared_bytes: u32,
        arguments: Vec<Vec<u8>>,
    ) -> Result<Call, Error> {
        let threads =
            |shape: [u32; 3]| shape.iter().map(|&side| u128::from(side)).product::<u128>();
        let bounds = kernel.bounds;
        let demand = match (bounds.block, bounds.largest_block, bounds.cluster.zip(self.cluster)) {
            (Some(exact), ..) if exact != block => Some(format!("blocks of {exact:?} threads")),
            (_, Some(most), _) if threads(block) > threads(most) => {
                Some(format!("blocks of at most {} threads", threads(most)))
            }
            (.., Some((exact, given))) if exact != given => {
                Some(format!("clusters of {exact:?} blocks"))
            }
            _ => None,
        };
        let name = function_name(kernel.name.text);
        if let Some(demand) = demand {
            return Err(self.whole.error(format!("`{name}` was compiled for {demand}")));
        }
        let cluster = self.cluster.or(bounds.cluster).unwrap_or([1; 3]);
        let launch = Launch { kernel: name, grid, block, cluster, dynamic_shared_bytes };
        Ok(Call { symbol: kernel.name.text.into(), launch, arguments, span: self.whole.span })
    }
}

/// `4`, `(4, 2)` or `dim3(4, 2)`.
fn size(cursor: &mut Cursor) -> Result<[u32; 3], Error> {
    if !cursor.eat("dim3") && !cursor.at("(") {
        return Ok([cursor.count("a size")?, 1, 1]);
    }
    cursor.expect("(")?;
    let shape = shape(cursor)?;
    cursor.expect(")").map(|_| shape)
}

pub fn kernels<'m, 'a>(module: &'m Module<'a>) -> Vec<&'m Routine<'a>> {
    let kernels = module.functions.values().filter(|routine| routine.is_kernel);
    kernels.sorted_by_key(|kernel| kernel.extent.start).collect()
}

fn find_kernel<'m, 'a>(module: &'m Module<'a>, name: Token) -> Result<&'m Routine<'a>, Error> {
    if let Some(kernel) = module.functions.get(name.text).filter(|routine| routine.is_kernel) {
        return Ok(kernel);
    }
    let wanted = name.text.replace(' ', "");
    let is_named = |kernel: &&Routine| {
        let full = function_name(kernel.name.text).replace(' ', "");
        let stem = full.split('<').next().unwrap_or_default();
        [&full, stem, stem.rsplit("::").next().unwrap_or_default()].contains(&&*wanted)
    };
    let all = kernels(module);
    let list =
        |kernels: &[&Routine]| kernels.iter().take(10).map(|kernel| kernel.name.text).join(", ");
    match all.iter().copied().filter(is_named).collect_vec()[..] {
        [only] => Ok(only),
        [] => Err(name.error(format!(
            "there is no kernel `{}`; the module has: {}",
            name.text,
            list(&all)
        ))),
        ref several => Err(name.error(format!("`{}` may be any of: {}", name.text, list(several)))),
    }
}

/// An argument that makes an array in global memory: `out = int[4]{1, 2}`. The name and the
/// values may be left out.
pub struct Buffer<'a> {
    pub name: Option<Token<'a>>,
    pub ty: Token<'a>,
    pub element: Type,
    /// Stands at the `[`.
    pub rest: Cursor<'a>,
}

impl<'a> Buffer<'a> {
    pub fn at(cursor: &Cursor<'a>) -> Option<Self> {
        let mut rest = cursor.clone();
        let name = (rest.peek_ahead(1).text == "=").then(|| (rest.bump(), rest.bump()).0);
        let ty = rest.bump();
        let element = spelling::find(C_TYPES, ty.text).or(spelling::find(TYPES, ty.text))?;
        rest.at("[").then_some(Buffer { name, ty, element, rest })
    }
}

struct ArgumentReader<'r, 'm, 'a> {
    module: &'r Module<'m>,
    linker: &'r mut Linker,
    cursor: Cursor<'a>,
    index: usize,
}

impl ArgumentReader<'_, '_, '_> {
    fn argument(&mut self, parameter: &Declaration) -> Result<Vec<u8>, Error> {
        let first = self.cursor.peek();
        let mut bytes = Vec::new();
        if self.cursor.eat("{") {
            while !self.cursor.eat("}") {
                let (value, ty) = self.value()?;
                bytes.resize(bytes.len().next_multiple_of(ty.bytes() as usize), 0);
                item::push_initial(&mut bytes, ty, value);
                self.cursor.eat(",");
            }
        } else {
            let (value, own) = self.value()?;
            let whole = parameter.length == Some(1) && (own != Type::U64 || parameter.bytes() == 8);
            item::push_initial(&mut bytes, if whole { parameter.element } else { own }, value);
        }
        self.cursor.expect_end()?;
        const MOST: u64 = 32 << 10;
        if bytes.len() as u64 > parameter.bytes() || parameter.bytes() > MOST {
            let message = format!("this does not suit a parameter of {} bytes", parameter.bytes());
            return Err(self.cursor.since(first).error(message));
        }
        bytes.resize(parameter.bytes() as usize, 0);
        Ok(bytes)
    }

    /// A value and its type in C; an address is a `U64`.
    fn value(&mut self) -> Result<(Number, Type), Error> {
        let id = if let Some(buffer) = Buffer::at(&self.cursor) {
            self.cursor = buffer.rest;
            self.buffer(buffer.name, buffer.element)?
        } else if let Some(word) =
            ["false", "true", "nullptr"].iter().position(|word| self.cursor.eat(word))
        {
            return Ok((
                Number::Integer(word as u64 % 2),
                if word == 2 { Type::U64 } else { Type::U8 },
            ));
        } else if self.cursor.eat("&") || self.cursor.peek().kind == Kind::Word {
            self.linker.named(self.module, self.cursor.word("a variable")?)?
        } else {
            let first = self.cursor.peek();
            let number = self.cursor.number()?;
            let long = self.cursor.since(first).text.contains(['l', 'L']);
            return Ok(match number {
                Number::Float(ty, _) => (number, ty),
                Number::Integer(_) => (number, if long { Type::S64 } else { Type::S32 }),
            });
        };
        let offset = statement::offset(&mut self.cursor)?;
        Ok((Number::Integer(self.linker.memory.address(id).wrapping_add_signed(offset)), Type::U64))
    }

    fn buffer(
        &mut self,
        name: Option<Token>,
        element: Type,
    ) -> Result<crate::program::VariableId, Error> {
        let span = self.cursor.expect("[")?.span;
        let length = self.cursor.count("a length")?;
        self.cursor.expect("]")?;
        let mut variable = Variable { span, ..Variable::new("", Space::Global, element, length) };
        if self.cursor.at("{") {
            item::each_initial(&mut self.cursor, &mut |cursor| {
                cursor
                    .number()
                    .map(|number| item::push_initial(&mut variable.initial, element, number))
            })?;
        }
        if variable.initial.len() as u64 > variable.bytes {
            return Err(Error::at(span, "there are more values than elements"));
        }
        let mut names = (0..).map(|repeat| format!("arg{}{}", self.index, "_".repeat(repeat)));
        let taken = |name: &str| {
            self.linker.find(name).is_some() || self.module.variables.contains_key(name)
        };
        variable.name = match name {
            Some(name) if taken(name.text) => {
                return Err(name.error(format!("`{}` is declared twice", name.text)));
            }
            Some(name) => name.text.into(),
            None => names.find(|name| !taken(name)).unwrap_or_default(),
        };
        let id = self.linker.declare(&variable.name.clone(), || variable)?;
        self.linker.untyped.retain(|&untyped| untyped != id);
        Ok(id)
    }
}
