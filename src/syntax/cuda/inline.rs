//! `asm` statements, whose text goes to the PTX decoder.

use super::Parser;
use super::code::Code;
use super::value::{Expr, Value};
use crate::program::{Error, Function, Operand, Register};
use crate::syntax::cursor::{Cursor, Kind, Token};
use crate::syntax::ptx::{self, Names, Role, Symbol};

/// What `%0`, `%1` and so on stand for. The outputs come first.
struct Operands<'c> {
    code: &'c mut Code,
    operands: Vec<Operand>,
    outputs: usize,
}

impl<'a> Names<'a> for Operands<'_> {
    fn lookup(&mut self, name: Token<'a>, role: Role) -> Result<Symbol, Error> {
        let index = name.text.strip_prefix('%').and_then(|digits| digits.parse::<usize>().ok());
        let index = (index.filter(|&index| index < self.operands.len()))
            .ok_or_else(|| name.error(format!("`{}` is no operand of this `asm`", name.text)))?;
        if matches!(role, Role::Destination(_)) && index >= self.outputs {
            return Err(name.error(format!("`{}` is an input, and cannot be written", name.text)));
        }
        Ok(match self.operands[index] {
            Operand::Register(register) => Symbol::Register(register),
            Operand::Constant(value) => Symbol::Constant(value),
        })
    }

    fn temporary(&mut self) -> Register {
        self.code.temporary()
    }
}

impl<'a> Parser<'a> {
    /// `asm volatile("..." : outputs : inputs : clobbers);`, after its keyword.
    pub(super) fn inline_ptx(&mut self, keyword: Token<'a>) -> Result<(), Error> {
        let _ = self.cursor.eat("volatile") || self.cursor.eat("__volatile__");
        self.cursor.expect("(")?;
        let mut text = self.cursor.take(Kind::Text, "PTX in quotes")?.unquoted();
        while self.cursor.peek().kind == Kind::Text {
            text += &self.cursor.bump().unquoted();
        }
        let (mut outputs, mut operands) = (Vec::<(Expr, Register)>::new(), Vec::new());
        let mut section = 0;
        while !self.cursor.eat(")") {
            if self.cursor.at(":") || self.cursor.at("::") {
                section += self.cursor.bump().text.len();
                continue;
            }
            let constraint =
                self.cursor.take(Kind::Text, "a constraint such as `\"r\"`, or `)`")?;
            if section == 1 {
                let (target, register) = (self.bracketed()?, self.code.temporary());
                if constraint.text.contains('+') {
                    let old = self.code.read(target.clone());
                    self.code.copy(register, old.ty.scalar(), old.operand, old.span);
                }
                outputs.push((target, register));
                operands.push(Operand::Register(register));
            } else if section == 2 {
                let input = self.bracketed()?;
                operands.push(self.code.read(input).operand);
            }
            self.cursor.eat(",");
        }
        let span = self.cursor.since(keyword).span;
        let text = text.replace("%%", "%");
        let mut names = Operands { code: &mut self.code, operands, outputs: outputs.len() };
        let decoded = ptx::inline(&mut Cursor::new(&text), &mut names);
        self.code.splice(decoded.map_err(|error| Error::at(span, error.message))?, span);
        for (target, register) in outputs {
            // The instruction extended the value by its own type, which may not be the variable's.
            let (ty, result) = (target.ty(), [Operand::Register(register)]);
            let operand = self.code.compute(Function::Move, ty.scalar(), &result, span);
            self.code.write(target, Value { operand, ty, span }, span)?;
        }
        self.cursor.expect(";").map(drop)
    }
}
