//! The starting state, the row of threads and the columns of a litmus test, as text.

use crate::program::{Error, Seat, Space, Span, Type};
use crate::syntax::cursor::{Cursor, Kind, Number, Token};
use crate::syntax::ptx::item::{self, Item};
use crate::syntax::ptx::spelling::{self, SPACES, TYPES};
use crate::syntax::ptx::statement::{self, Statement};

pub struct Layout<'a> {
    pub entries: Vec<Entry<'a>>,
    pub seats: Vec<Seat>,
    pub heading: Span,
    pub columns: Vec<Vec<Item<'a>>>,
}

/// One entry of the starting state.
pub struct Entry<'a> {
    /// Set for a register.
    pub thread: Option<usize>,
    pub name: Token<'a>,
    pub space: Option<Space>,
    pub ty: Option<Type>,
    pub length: Option<u64>,
    pub values: Vec<Initial<'a>>,
    /// What it aliases, and whether it is a new virtual address.
    pub alias: Option<(Token<'a>, bool)>,
}

#[derive(Clone, Copy)]
pub enum Initial<'a> {
    Number(Number),
    /// `&x+8`.
    Address(Token<'a>, i64),
    /// A bare `x`: its address in a register, and its starting value in a location.
    Name(Token<'a>),
}

impl<'a> Layout<'a> {
    pub fn parse(cursor: &mut Cursor<'a>) -> Result<Self, Error> {
        if !cursor.eat("{") {
            return Err(cursor.expected("the starting state, such as `{ x=0; }`"));
        }
        let mut entries = Vec::new();
        while !cursor.eat("}") {
            if !cursor.eat(";") {
                entries.push(entry(cursor)?);
                if !cursor.at("}") {
                    cursor.expect(";")?;
                }
            }
        }
        cursor.eat(";");
        let first = cursor.peek();
        let mut seats = vec![seat(cursor, 0)?];
        while cursor.eat("|") {
            seats.push(seat(cursor, seats.len())?);
        }
        let heading = cursor.since(first).span;
        cursor.expect(";")?;
        let mut columns = vec![Vec::new(); seats.len()];
        loop {
            row(cursor, &mut columns)?;
            if crate::syntax::condition::at_clauses(cursor) {
                return Ok(Layout { entries, seats, heading, columns });
            }
        }
    }
}

/// Takes `P1:` or `1:`, if it comes next.
pub fn thread_prefix(cursor: &mut Cursor) -> Result<Option<usize>, Error> {
    if cursor.peek_ahead(1).text != ":" {
        return Ok(None);
    }
    let thread = thread_number(cursor)?;
    cursor.bump();
    Ok(Some(thread))
}

fn thread_number(cursor: &mut Cursor) -> Result<usize, Error> {
    let text = cursor.peek().text;
    let number = text.strip_prefix('P').unwrap_or(text).parse();
    let number = number.map_err(|_| cursor.expected("a thread, such as `P0`"))?;
    cursor.bump();
    Ok(number)
}

fn entry<'a>(cursor: &mut Cursor<'a>) -> Result<Entry<'a>, Error> {
    let (mut space, mut ty) = (None, None);
    while cursor.eat(".")
        || cursor.peek().kind == Kind::Word
            && matches!(cursor.peek_ahead(1), next if next.kind == Kind::Word || next.text == ".")
    {
        let word = cursor.word("a state space or a type")?;
        match (spelling::find(SPACES, word.text), spelling::find(TYPES, word.text)) {
            (Some(found @ (Space::Global | Space::Shared)), _) => space = Some(found),
            (_, Some(found)) => ty = Some(found),
            _ => {
                let known = "`.global`, `.shared` or a type such as `.u32`";
                return Err(word.error(format!("expected {known}, found `{}`", word.text)));
            }
        }
    }
    let thread = thread_prefix(cursor)?;
    let name = statement::name(cursor, "a location or a register")?;
    let mut entry =
        Entry { thread, name, space, ty, length: None, values: Vec::new(), alias: None };
    if thread.is_none() && cursor.eat("@") {
        let generic = cursor.eat("generic");
        if !generic && !["texture", "surface", "constant"].iter().any(|proxy| cursor.eat(proxy)) {
            return Err(cursor.expected("`generic`, `texture`, `surface` or `constant`"));
        }
        cursor.expect("aliases")?;
        entry.alias = Some((cursor.word("a location")?, generic));
        return Ok(entry);
    }
    if thread.is_none() && cursor.eat("[") {
        entry.length = Some(cursor.count("a length")?);
        cursor.expect("]")?;
    }
    if cursor.eat("=") {
        item::each_initial(cursor, &mut |cursor| {
            entry.values.push(initial(cursor)?);
            Ok(())
        })?;
    }
    Ok(entry)
}

fn initial<'a>(cursor: &mut Cursor<'a>) -> Result<Initial<'a>, Error> {
    Ok(if cursor.eat("&") {
        Initial::Address(cursor.word("a location")?, statement::offset(cursor)?)
    } else if cursor.peek().kind == Kind::Word {
        Initial::Name(cursor.bump())
    } else {
        Initial::Number(cursor.number()?)
    })
}

/// `P0@cta 0,gpu 0`.
fn seat(cursor: &mut Cursor, index: usize) -> Result<Seat, Error> {
    let name = cursor.peek();
    if thread_number(cursor)? != index {
        return Err(name.error(format!("expected `P{index}`: threads are numbered in order")));
    }
    let mut seat = Seat::default();
    let mut cta = None;
    let mut more = cursor.eat("@");
    while more {
        let level = cursor.word("`cta`, `cluster`, `gpu`, `warp` or `lane`")?;
        let number = cursor.count("a number")?;
        match level.text {
            "cta" => cta = Some(number),
            "cluster" => seat.cluster = Some(number),
            "gpu" => seat.gpu = number,
            "warp" => seat.warp = Some(number),
            "lane" => seat.lane = Some(number),
            _ => return Err(level.error("expected `cta`, `cluster`, `gpu`, `warp` or `lane`")),
        }
        more = cursor.eat(",");
    }
    let cta =
        cta.ok_or_else(|| name.error(format!("say where it runs, as in `P{index}@cta 0,gpu 0`")))?;
    Ok(Seat { cta, ..seat })
}

fn row<'a>(cursor: &mut Cursor<'a>, columns: &mut [Vec<Item<'a>>]) -> Result<(), Error> {
    let threads = columns.len();
    let mut cell = 0;
    loop {
        while let Some(label) = item::label(cursor) {
            columns[cell].push(Item::Label(label));
        }
        if !["|", "||", ";"].contains(&cursor.peek().text) {
            columns[cell].push(Item::Statement(Statement::parse(cursor)?));
        }
        let end = cursor.peek();
        match end.text {
            "|" | "||" if cell + end.text.len() < threads => cell += end.text.len(),
            ";" if cell + 1 == threads => {
                cursor.bump();
                return Ok(());
            }
            "|" | "||" | ";" => {
                return Err(
                    end.error(format!("each row needs one cell for each of {threads} threads"))
                );
            }
            _ => return Err(cursor.expected(if cell + 1 < threads { "`|`" } else { "`;`" })),
        }
        cursor.bump();
    }
}
