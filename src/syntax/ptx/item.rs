//! What a block of PTX holds: declarations, labels, instructions and other blocks.

use super::spelling::{self, PACKED_TYPES, TYPES, Table, VECTORS};
use super::statement::{self, Statement};
use crate::program::{Error, Type};
use crate::syntax::cursor::{Cursor, Kind, Number, Token};
use crate::syntax::limits;

#[derive(Clone, Debug)]
pub enum Item<'a> {
    Label(Token<'a>),
    Statement(Statement<'a>),
    Declaration(Declaration<'a>),
    Location(Location),
    /// `.branchtargets`, under its name.
    Targets(Token<'a>, Vec<Token<'a>>),
    Block(Vec<Item<'a>>),
}

/// A file's number, a line and a column, as `.loc` writes them.
pub type Position = [u32; 3];

#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub position: Position,
    pub inlined_at: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Register,
    Parameter,
    Local,
    Shared,
    Global,
    Constant,
}

const STORAGES: Table<Storage> = &[
    ("reg", Storage::Register),
    ("param", Storage::Parameter),
    ("local", Storage::Local),
    ("shared", Storage::Shared),
    ("global", Storage::Global),
    ("const", Storage::Constant),
];

#[derive(Clone, Debug)]
pub struct Declaration<'a> {
    pub name: Token<'a>,
    pub storage: Storage,
    pub element: Type,
    pub predicate: bool,
    pub alignment: u64,
    /// In elements; `None` for `[]`.
    pub length: Option<u64>,
    /// `%r<9>` declares this many registers.
    pub range: Option<u32>,
    /// Stands after the `=`.
    pub initialiser: Option<Box<Cursor<'a>>>,
}

impl<'a> Declaration<'a> {
    pub fn bytes(&self) -> u64 {
        self.length.unwrap_or(0).saturating_mul(self.element.bytes().into())
    }

    pub fn starts(cursor: &Cursor) -> bool {
        cursor.at(".") && spelling::find(STORAGES, cursor.peek_ahead(1).text).is_some()
    }

    /// One name with its qualifiers.
    pub fn parse(cursor: &mut Cursor<'a>) -> Result<Self, Error> {
        cursor.expect(".")?;
        let word = cursor.word("a state space")?;
        let storage = spelling::find(STORAGES, word.text)
            .ok_or_else(|| word.error(format!("unknown state space `.{}`", word.text)))?;
        let mut shape = Declaration {
            name: word,
            storage,
            element: Type::U8,
            predicate: false,
            alignment: 1,
            length: Some(1),
            range: None,
            initialiser: None,
        };
        let mut width = 1;
        while cursor.eat(".") {
            let word = cursor.word("a type")?;
            match word.text {
                "align" => shape.alignment = cursor.count::<u32>("an alignment")?.max(1).into(),
                "pred" => (shape.element, shape.predicate) = (Type::U32, true),
                "b128" => (shape.element, width) = (Type::U64, width.max(2)),
                "texref" | "surfref" | "samplerref" => shape.element = Type::U64,
                "attribute" => skip_brackets(cursor)?,
                "ptr" => {}
                other if spelling::find(STORAGES, other).is_some() => {}
                other if spelling::find(PACKED_TYPES, other).is_some() => shape.element = Type::U32,
                other => match (spelling::find(TYPES, other), spelling::find(VECTORS, other)) {
                    (Some(ty), _) => shape.element = ty,
                    (_, Some(lanes)) => width = lanes as u64,
                    _ => return Err(word.error(format!("unknown qualifier `.{other}`"))),
                },
            }
        }
        shape.alignment = shape.alignment.max(width * u64::from(shape.element.bytes()));
        shape.length = Some(width);
        shape.declarator(cursor)
    }

    /// One or more names, and the `;`.
    pub fn parse_all(cursor: &mut Cursor<'a>) -> Result<Vec<Self>, Error> {
        let mut all = vec![Self::parse(cursor)?];
        while cursor.eat(",") {
            let shape = Declaration { length: Some(1), initialiser: None, ..all[0].clone() };
            all.push(shape.declarator(cursor)?);
        }
        cursor.expect(";")?;
        Ok(all)
    }

    fn declarator(mut self, cursor: &mut Cursor<'a>) -> Result<Self, Error> {
        self.name = statement::name(cursor, "a name")?;
        self.range = None;
        if cursor.eat("<") {
            self.range = Some(cursor.count("a number of registers")?);
            cursor.expect(">")?;
        }
        while cursor.eat("[") {
            let side = if cursor.at("]") { None } else { Some(cursor.count("a length")?) };
            self.length = self.length.zip(side).map(|(all, side)| all.saturating_mul(side));
            cursor.expect("]")?;
        }
        if cursor.eat("=") {
            self.initialiser = Some(Box::new(cursor.clone()));
            skip_to_comma(cursor)?;
        }
        Ok(self)
    }
}

/// Skips one token or, from an opening bracket, everything up to its partner.
pub fn skip_brackets(cursor: &mut Cursor) -> Result<(), Error> {
    let first = cursor.peek();
    let mut depth = 0;
    loop {
        let token = cursor.bump();
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            "" => return Err(first.error(format!("this `{}` is never closed", first.text))),
            _ => {}
        }
        if depth <= 0 {
            return Ok(());
        }
    }
}

/// Skips one item of a list.
pub fn skip_to_comma(cursor: &mut Cursor) -> Result<(), Error> {
    while ![",", ";", ")", "]", "}", ""].contains(&cursor.peek().text) {
        skip_brackets(cursor)?;
    }
    Ok(())
}

/// Skips up to and including the next `;`.
pub fn skip_statement(cursor: &mut Cursor) -> Result<(), Error> {
    while !cursor.at(";") && !cursor.at_end() {
        cursor.bump();
    }
    cursor.expect(";").map(drop)
}

/// Reads up to a `}` or the end.
pub fn items<'a>(cursor: &mut Cursor<'a>) -> Result<Vec<Item<'a>>, Error> {
    let mut items = Vec::new();
    cursor.enter()?;
    while !cursor.at("}") && !cursor.at_end() {
        if items.len() > limits::INSTRUCTIONS {
            return Err(cursor.peek().error(limits::too_much_code().message));
        } else if cursor.eat(";") {
        } else if cursor.eat("{") {
            items.push(Item::Block(self::items(cursor)?));
            cursor.expect("}")?;
        } else if Declaration::starts(cursor) {
            items.extend(Declaration::parse_all(cursor)?.into_iter().map(Item::Declaration));
        } else if cursor.eat(".") {
            directive(cursor, &mut items)?;
        } else if let Some(label) = label(cursor) {
            items.push(Item::Label(label));
        } else {
            items.push(Item::Statement(Statement::parse(cursor)?));
            cursor.expect(";")?;
        }
    }
    cursor.leave();
    Ok(items)
}

/// Takes `name:`, if it comes next.
pub fn label<'a>(cursor: &mut Cursor<'a>) -> Option<Token<'a>> {
    (cursor.peek().kind == Kind::Word && cursor.peek_ahead(1).text == ":").then(|| {
        let name = cursor.bump();
        cursor.bump();
        name
    })
}

fn directive<'a>(cursor: &mut Cursor<'a>, items: &mut Vec<Item<'a>>) -> Result<(), Error> {
    let word = cursor.word("a directive")?;
    match word.text {
        "loc" => items.push(Item::Location(location(cursor)?)),
        "pragma" | "callprototype" | "calltargets" => skip_statement(cursor)?,
        "branchtargets" => {
            let Some(Item::Label(name)) = items.pop() else {
                return Err(word.error("`.branchtargets` needs a label before it"));
            };
            items.push(Item::Targets(name, cursor.list(";", |cursor| cursor.word("a label"))?));
        }
        other => return Err(word.error(format!("unknown directive `.{other}`"))),
    }
    Ok(())
}

fn location(cursor: &mut Cursor) -> Result<Location, Error> {
    let position = |cursor: &mut Cursor| -> Result<Position, Error> {
        Ok([cursor.count("a file")?, cursor.count("a line")?, cursor.count("a column")?])
    };
    let mut location = Location { position: position(cursor)?, inlined_at: None };
    while cursor.eat(",") {
        if cursor.eat("inlined_at") {
            location.inlined_at = Some(position(cursor)?);
        } else {
            cursor.expect("function_name")?;
            cursor.eat(".");
            statement::name(cursor, "a label")?;
            statement::offset(cursor)?;
        }
    }
    Ok(location)
}

/// A number, or nested lists of them, one after another.
pub fn each_initial<'a>(
    cursor: &mut Cursor<'a>,
    leaf: &mut dyn FnMut(&mut Cursor<'a>) -> Result<(), Error>,
) -> Result<(), Error> {
    if !cursor.eat("{") {
        return leaf(cursor);
    }
    cursor.enter()?;
    cursor.list("}", |cursor| each_initial(cursor, leaf))?;
    cursor.leave();
    Ok(())
}

/// Appends one element to the bytes of an initialiser.
pub fn push_initial(bytes: &mut Vec<u8>, ty: Type, number: Number) {
    bytes.extend(&number.bits(ty).to_le_bytes()[..ty.bytes() as usize]);
}
