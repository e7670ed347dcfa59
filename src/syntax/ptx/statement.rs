//! The text of one instruction: a guard, an opcode with its qualifiers, and operands.

use crate::program::{Error, Span};
use crate::syntax::cursor::{Cursor, Kind, Number, Token};

#[derive(Clone, Debug)]
pub struct Statement<'a> {
    /// The predicate, and whether it is negated.
    pub guard: Option<(Token<'a>, bool)>,
    /// `ld.acquire.gpu.u32`.
    pub mnemonic: Token<'a>,
    pub arguments: Vec<Argument<'a>>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Argument<'a> {
    pub form: Form<'a>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Form<'a> {
    /// A register, a variable or a label, with a byte offset.
    Name(Token<'a>, i64),
    Number(Number),
    /// `!p`.
    Not(Token<'a>),
    /// `_`.
    Sink,
    /// `[x+4]`, holding a name or a number.
    Address(Box<Argument<'a>>),
    /// `{a, b}`.
    Vector(Vec<Argument<'a>>),
    /// `d|p`.
    Pair(Box<[Argument<'a>; 2]>),
    /// The parameters of a call.
    List(Vec<Argument<'a>>),
    Text(String),
    /// A form that only instructions without a model take, such as `[texture, {x, y}]`.
    Other,
}

impl<'a> Statement<'a> {
    pub fn opcode(&self) -> &'a str {
        self.mnemonic.text.split('.').next().unwrap_or_default()
    }

    pub fn qualifiers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.mnemonic.text.split('.').skip(1)
    }

    /// Reads up to the `;` or `|` that ends the instruction.
    pub fn parse(cursor: &mut Cursor<'a>) -> Result<Self, Error> {
        let first = cursor.peek();
        let mut guard = None;
        if cursor.eat("@") {
            let negated = cursor.eat("!");
            guard = Some((name(cursor, "a predicate")?, negated));
        }
        let opcode = cursor.word("an instruction")?;
        let mnemonic = dotted(cursor, opcode);
        let mut arguments = Vec::new();
        if !cursor.at(";") && !cursor.at("|") && !cursor.at("||") && !cursor.at_end() {
            arguments.push(first_argument(cursor, opcode.text)?);
            while cursor.eat(",") {
                arguments.push(argument(cursor)?);
            }
        }
        Ok(Statement { guard, mnemonic, arguments, span: cursor.since(first).span })
    }
}

/// `first` and whatever is joined to it by dots and double colons.
fn dotted<'a>(cursor: &mut Cursor<'a>, first: Token<'a>) -> Token<'a> {
    while cursor.touches()
        && (cursor.at(".")
            || cursor.at("::")
            || matches!(cursor.peek().kind, Kind::Word | Kind::Number))
    {
        cursor.bump();
    }
    cursor.since(first)
}

/// `x`, `%r1` or `%tid.x`.
pub fn name<'a>(cursor: &mut Cursor<'a>, what: &str) -> Result<Token<'a>, Error> {
    let first = cursor.peek();
    if !cursor.eat("%") {
        cursor.word(what)?;
    }
    Ok(dotted(cursor, first))
}

/// Only these write two results; after any other operand, `|` ends a litmus column.
const PAIRED: [&str; 8] = ["setp", "shfl", "match", "elect", "lop3", "tex", "tld4", "mbarrier"];

fn first_argument<'a>(cursor: &mut Cursor<'a>, opcode: &str) -> Result<Argument<'a>, Error> {
    let first = cursor.peek();
    let result = argument(cursor)?;
    if matches!(result.form, Form::Address(_)) || !PAIRED.contains(&opcode) || !cursor.eat("|") {
        return Ok(result);
    }
    let form = Form::Pair(Box::new([result, argument(cursor)?]));
    Ok(Argument { form, span: cursor.since(first).span })
}

fn argument<'a>(cursor: &mut Cursor<'a>) -> Result<Argument<'a>, Error> {
    let first = cursor.peek();
    cursor.enter()?;
    let form = if cursor.eat("[") {
        let mut parts = cursor.list("]", argument)?;
        parts
            .pop()
            .filter(|_| parts.is_empty())
            .map_or(Form::Other, |only| Form::Address(only.into()))
    } else if cursor.eat("{") {
        Form::Vector(cursor.list("}", argument)?)
    } else if cursor.eat("(") {
        Form::List(cursor.list(")", argument)?)
    } else if cursor.eat("!") {
        Form::Not(name(cursor, "a predicate")?)
    } else if cursor.eat("_") {
        Form::Sink
    } else if first.kind == Kind::Text {
        Form::Text(cursor.bump().unquoted())
    } else if first.kind == Kind::Number || cursor.at("-") {
        match cursor.number()? {
            Number::Integer(value) => {
                Form::Number(Number::Integer(value.wrapping_add_signed(offset(cursor)?)))
            }
            float => Form::Number(float),
        }
    } else {
        Form::Name(name(cursor, "an operand")?, offset(cursor)?)
    };
    cursor.leave();
    Ok(Argument { form, span: cursor.since(first).span })
}

/// Terms such as `+4`, `+-4` and `+2*8`, summed.
pub fn offset(cursor: &mut Cursor) -> Result<i64, Error> {
    let mut sum = 0u64;
    while cursor.eat("+") || cursor.at("-") {
        let mut product = 1u64;
        loop {
            let token = cursor.peek();
            let factor = cursor.number()?.integer();
            product =
                product.wrapping_mul(factor.ok_or_else(|| token.error("expected an integer"))?);
            if !cursor.eat("*") {
                break;
            }
        }
        sum = sum.wrapping_add(product);
    }
    Ok(sum as i64)
}
