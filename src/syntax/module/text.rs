//! The top level of a PTX module. A function's body is read only if something calls it.

use std::cell::OnceCell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::program::Error;
use crate::syntax::cursor::{Cursor, Kind, Token};
use crate::syntax::ptx::item::{self, Declaration, Item, skip_brackets, skip_statement};

#[derive(Default)]
pub struct Module<'a> {
    /// Only those that have a body.
    pub functions: FxHashMap<&'a str, Routine<'a>>,
    /// Each with whether it is `.extern`.
    pub variables: FxHashMap<&'a str, (Declaration<'a>, bool)>,
    /// The path of each `.file`, by its number.
    pub files: FxHashMap<u32, String>,
}

/// A `.func` or an `.entry`.
pub struct Routine<'a> {
    pub name: Token<'a>,
    pub is_kernel: bool,
    pub results: Vec<Declaration<'a>>,
    pub parameters: Vec<Declaration<'a>>,
    pub bounds: Bounds,
    /// The bytes of the module that it takes up.
    pub extent: Range<usize>,
    body: Cursor<'a>,
    items: OnceCell<Result<Vec<Item<'a>>, Error>>,
}

/// What a kernel demands of its launch.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub block: Option<[u32; 3]>,
    pub largest_block: Option<[u32; 3]>,
    pub cluster: Option<[u32; 3]>,
}

impl<'a> Routine<'a> {
    pub fn items(&self) -> Result<&[Item<'a>], Error> {
        let items = self.items.get_or_init(|| item::items(&mut self.body.clone()));
        items.as_deref().map_err(Error::clone)
    }
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let mut module = Module::default();
        let mut cursor = Cursor::new(text);
        while !cursor.at_end() {
            module.directive(&mut cursor)?;
        }
        Ok(module)
    }

    fn directive(&mut self, cursor: &mut Cursor<'a>) -> Result<(), Error> {
        let start = cursor.peek().offset;
        let mut external = false;
        while cursor.at(".")
            && ["visible", "weak", "common", "extern"].contains(&cursor.peek_ahead(1).text)
        {
            cursor.bump();
            external |= cursor.bump().text == "extern";
        }
        if Declaration::starts(cursor) {
            for variable in Declaration::parse_all(cursor)? {
                if !external || !self.variables.contains_key(variable.name.text) {
                    self.variables.insert(variable.name.text, (variable, external));
                }
            }
            return Ok(());
        } else if !cursor.eat(".") {
            return Err(cursor.expected("a PTX directive, such as `.version` or `.entry`"));
        }
        let word = cursor.word("a directive")?;
        match word.text {
            "version" => _ = cursor.take(Kind::Number, "a version")?,
            "target" => loop {
                cursor.word("a target")?;
                if !cursor.eat(",") {
                    break;
                }
            },
            "address_size" if !cursor.eat("64") => return Err(cursor.expected("64-bit addresses")),
            "address_size" => {}
            "file" => self.file(cursor)?,
            "section" => {
                while !cursor.at("{") && !cursor.at_end() {
                    cursor.bump();
                }
                skip_brackets(cursor)?;
            }
            "pragma" | "alias" => skip_statement(cursor)?,
            "entry" | "func" => self.routine(cursor, start, word.text == "entry")?,
            other => return Err(word.error(format!("unknown directive `.{other}`"))),
        }
        Ok(())
    }

    fn file(&mut self, cursor: &mut Cursor) -> Result<(), Error> {
        let number = cursor.count("a file's number")?;
        let mut path = std::path::PathBuf::from(cursor.take(Kind::Text, "a path")?.unquoted());
        if cursor.peek().kind == Kind::Text {
            path.push(cursor.bump().unquoted());
        }
        while cursor.eat(",") {
            cursor.number()?;
        }
        self.files.insert(number, path.to_string_lossy().into());
        Ok(())
    }

    fn routine(
        &mut self,
        cursor: &mut Cursor<'a>,
        start: usize,
        is_kernel: bool,
    ) -> Result<(), Error> {
        let declarations = |cursor: &mut Cursor<'a>| match cursor.eat("(") {
            true => cursor.list(")", Declaration::parse),
            false => Ok(Vec::new()),
        };
        if cursor.eat(".") {
            cursor.expect("attribute")?;
            skip_brackets(cursor)?;
        }
        let results = declarations(cursor)?;
        let name = cursor.word("the function's name")?;
        let parameters = declarations(cursor)?;
        let bounds = bounds(cursor)?;
        if cursor.eat(";") {
            return Ok(());
        }
        let mut body = cursor.clone();
        body.expect("{")?;
        skip_brackets(cursor)?;
        let (extent, items) = (start..cursor.peek().offset, OnceCell::new());
        let routine = Routine { name, is_kernel, results, parameters, bounds, extent, body, items };
        match self.functions.insert(name.text, routine) {
            Some(_) => Err(name.error(format!("`{}` is defined twice", name.text))),
            None => Ok(()),
        }
    }
}

/// One to three sizes with commas between them.
pub fn shape(cursor: &mut Cursor) -> Result<[u32; 3], Error> {
    let mut shape = [cursor.count("a size")?, 1, 1];
    for side in &mut shape[1..] {
        if cursor.eat(",") {
            *side = cursor.count("a size")?;
        }
    }
    Ok(shape)
}

fn bounds(cursor: &mut Cursor) -> Result<Bounds, Error> {
    let mut bounds = Bounds::default();
    while cursor.eat(".") {
        let word = cursor.word("a directive")?;
        match word.text {
            "reqntid" => bounds.block = Some(shape(cursor)?),
            "maxntid" => bounds.largest_block = Some(shape(cursor)?),
            "reqnctapercluster" => bounds.cluster = Some(shape(cursor)?),
            "minnctapersm"
            | "maxnctapersm"
            | "maxnreg"
            | "maxclusterrank"
            | "abi_preserve"
            | "abi_preserve_control" => _ = cursor.number()?,
            "explicitcluster" | "noreturn" => {}
            "pragma" => skip_statement(cursor)?,
            other => return Err(word.error(format!("unknown directive `.{other}`"))),
        }
    }
    Ok(bounds)
}
