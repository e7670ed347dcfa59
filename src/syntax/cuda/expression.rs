//! C expressions, by precedence climbing.

use super::flow::Deferred;
use super::types::{Object, Ty};
use super::value::{Expr, Value};
use super::{Parser, needs_cu_file};
use crate::program::{Error, Function, Op, Operand, Special, Type, WARP_SIZE};
use crate::syntax::condition::OPERATORS;
use crate::syntax::cursor::{Kind, Number, Token};

/// The function of `+=` and its kin.
pub fn compound_assignment(text: &str) -> Option<Function> {
    let (_, function) = binary_operator(text.strip_suffix('=')?)?;
    (!matches!(function, Function::Compare(_))).then_some(function)
}

/// The binding strength and the function of an operator other than `&&` and `||`.
fn binary_operator(text: &str) -> Option<(u8, Function)> {
    let operator = OPERATORS.iter().find(|operator| operator.0 == text && text != "=")?;
    Some((operator.1, operator.2))
}

/// A literal, with the type that its size and suffix give it.
fn literal(token: Token) -> Result<Value, Error> {
    let (bits, ty) = match Number::parse(token)? {
        Number::Float(ty, bits) => (bits, ty),
        Number::Integer(value) => {
            let has = |letter: char| token.text.to_ascii_lowercase().contains(letter);
            let fits = |ty: &Type| {
                value >> (ty.bits() - 1) >> u32::from(!ty.is_signed()) == 0
                    && (ty.bytes() == 8 || !has('l'))
                    && if ty.is_signed() {
                        !has('u')
                    } else {
                        has('u') || token.text.starts_with('0')
                    }
            };
            (value, [Type::S32, Type::U32, Type::S64].into_iter().find(fits).unwrap_or(Type::U64))
        }
    };
    Ok(Value { operand: Operand::Constant(bits), ty: Ty::Number(ty), span: token.span })
}

impl<'a> Parser<'a> {
    /// An expression that may have commas.
    pub(super) fn expression(&mut self) -> Result<Expr, Error> {
        let mut last = self.assignment()?;
        while self.cursor.eat(",") {
            self.code.discard(last);
            last = self.assignment()?;
        }
        Ok(last)
    }

    /// An expression without commas, read.
    pub(super) fn value(&mut self) -> Result<Value, Error> {
        let first = self.cursor.peek();
        let expr = self.assignment()?;
        Ok(Value { span: self.cursor.since(first).span, ..self.code.read(expr) })
    }

    /// A constant from 1 up, such as a length.
    pub(super) fn size(&mut self) -> Result<u32, Error> {
        let value = self.value()?;
        value.integer()?;
        let size = u32::try_from(value.constant()?).ok().filter(|&size| size > 0);
        size.ok_or_else(|| Error::at(value.span, format!("a size must be from 1 to {}", u32::MAX)))
    }

    /// Parses something, and sets its code aside.
    pub(super) fn defer<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<Deferred<T>, Error> {
        let mark = self.code.mark();
        let result = parse(self)?;
        Ok(Deferred { code: self.code.cut(mark), result })
    }

    pub(super) fn assignment(&mut self) -> Result<Expr, Error> {
        let (first, mark) = (self.cursor.peek(), self.code.mark());
        let target = self.nested(Self::conditional)?;
        let function = compound_assignment(self.cursor.peek().text);
        if function.is_none() && !self.cursor.at("=") {
            return Ok(target);
        }
        self.cursor.bump();
        // As in C++17, the right side is evaluated first.
        let target_code = self.code.cut(mark);
        let value = self.nested(Self::value)?;
        self.code.paste(target_code);
        let span = self.cursor.since(first).span;
        Ok(Expr::Value(match function {
            Some(function) => self.code.update(target, (function, value), false, span)?,
            None => self.code.write(target, value, span)?,
        }))
    }

    fn conditional(&mut self) -> Result<Expr, Error> {
        let condition = self.logical("||")?;
        if !self.cursor.eat("?") {
            return Ok(condition);
        }
        let condition = self.code.test(condition)?;
        let yes = self.defer(Self::value)?;
        self.cursor.expect(":")?;
        let no = self.defer(Self::value)?;
        self.code.choose(condition, [yes, no]).map(Expr::Value)
    }

    /// A chain of `&&`, or one of `||`, which is the same with every truth value turned round.
    fn logical(&mut self, operator: &str) -> Result<Expr, Error> {
        let or = operator == "||";
        let operand = |parser: &mut Self| if or { parser.logical("&&") } else { parser.binary(0) };
        let turn = |pending: super::flow::Pending| if or { pending.negated() } else { pending };
        let mut left = operand(self)?;
        while self.cursor.eat(operator) {
            let first = turn(self.code.test(left)?);
            let second = self.defer(|parser| {
                let right = operand(parser)?;
                parser.code.test(right).map(turn)
            })?;
            left = Expr::Test(turn(self.code.both(first, second)));
        }
        Ok(left)
    }

    fn binary(&mut self, above: u8) -> Result<Expr, Error> {
        let mut left = self.nested(Self::unary)?;
        while let Some((strength, function)) = binary_operator(self.cursor.peek().text)
            && strength > above
        {
            let span = self.cursor.bump().span;
            let first = self.code.read(left);
            let right = self.nested(|parser| parser.binary(strength))?;
            let operands = [first, self.code.read(right)];
            left = match function {
                Function::Compare(compare) => {
                    Expr::Test(self.code.compare(compare, operands, span)?)
                }
                _ => Expr::Value(self.code.arithmetic(function, operands, span)?),
            };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr, Error> {
        if self.eat_bracketed_type() {
            let ty = self.type_name(")")?;
            let operand = self.nested(Self::unary)?;
            return self.cast(operand, &ty);
        }
        match self.cursor.peek().text {
            "sizeof" | "+" | "-" | "~" | "!" | "*" | "&" | "++" | "--" => self.prefixed(),
            _ => self.nested(Self::postfix),
        }
    }

    fn prefixed(&mut self) -> Result<Expr, Error> {
        let first = self.cursor.bump();
        if first.text == "sizeof" {
            let ty = match self.eat_bracketed_type() {
                true => self.type_name(")")?,
                false => self.defer(|parser| parser.nested(Self::unary))?.result.ty(),
            };
            let operand = Operand::Constant(ty.bytes());
            return Ok(Expr::Value(Value { operand, ty: Ty::Number(Type::U64), span: first.span }));
        }
        let operand = self.nested(Self::unary)?;
        let span = self.cursor.since(first).span;
        Ok(match first.text {
            "!" => Expr::Test(self.code.test(operand)?.negated()),
            "*" => {
                let (address, object) = self.code.read(operand).target()?;
                Expr::Memory(address, object, span)
            }
            "&" => {
                let (address, object) = operand.into_memory()?;
                Expr::Value(Value { operand: address.base, ty: object.pointer(), span })
            }
            "++" | "--" => self.step(operand, first, first)?,
            sign => {
                let value = self.code.read(operand);
                let (function, ty) = match sign {
                    "+" => (Function::Move, value.number()?),
                    "-" => (Function::Neg, value.number()?),
                    _ => (Function::Not, value.integer()?),
                };
                let operand = self.code.compute(function, ty, &[value.operand], span);
                Expr::Value(Value { operand, ty: Ty::Number(ty), span })
            }
        })
    }

    /// Takes a `(` if a type follows it, as in a cast.
    fn eat_bracketed_type(&mut self) -> bool {
        let mut ahead = self.cursor.clone();
        if !ahead.eat("(") || !self.starts_declaration(&ahead) {
            return false;
        }
        self.cursor.eat("(")
    }

    fn cast(&mut self, operand: Expr, ty: &Ty) -> Result<Expr, Error> {
        let value = self.code.read(operand);
        self.code.cast(value, ty).map(Expr::Value)
    }

    /// `++` or `--`, in an expression that starts at `first`.
    fn step(&mut self, target: Expr, operator: Token, first: Token<'a>) -> Result<Expr, Error> {
        let function = if operator.text == "++" { Function::Add } else { Function::Sub };
        let (one, span) = (Value::int(1, operator.span), self.cursor.since(first).span);
        self.code.update(target, (function, one), operator != first, span).map(Expr::Value)
    }

    pub(super) fn postfix(&mut self) -> Result<Expr, Error> {
        let first = self.cursor.peek();
        let mut expr = if self.cursor.at("(") { self.bracketed() } else { self.primary() }?;
        while ["[", "++", "--", ".", "->"].contains(&self.cursor.peek().text) {
            let operator = self.cursor.bump();
            expr = match operator.text {
                "[" => {
                    let array = self.code.read(expr);
                    array.target()?;
                    let index = self.value()?;
                    self.cursor.expect("]")?;
                    let span = self.cursor.since(first).span;
                    let element = self.code.arithmetic(Function::Add, [array, index], span)?;
                    let (address, object) = element.target()?;
                    Expr::Memory(address, object, span)
                }
                "." | "->" => {
                    let place = match operator.text {
                        "." => expr.into_memory().ok(),
                        _ => self.code.read(expr).target().ok(),
                    };
                    let atomic = place.filter(|(_, object)| object.atomic.is_some());
                    let atomic = atomic.ok_or_else(|| needs_cu_file(operator, "structs"))?;
                    Expr::Value(self.atomic_method(atomic, first)?)
                }
                _ => self.step(expr, operator, first)?,
            };
        }
        Ok(expr)
    }

    pub(super) fn bracketed(&mut self) -> Result<Expr, Error> {
        self.cursor.expect("(")?;
        let inner = self.expression()?;
        self.cursor.expect(")")?;
        Ok(inner)
    }

    fn primary(&mut self) -> Result<Expr, Error> {
        let first = self.cursor.peek();
        if first.kind == Kind::Number {
            return literal(self.cursor.bump()).map(Expr::Value);
        }
        if let Some(named) = self.lookup(first.text).cloned() {
            return Ok(named.at(self.cursor.bump().span));
        }
        if self.starts_type(&self.cursor) {
            return self.construction();
        }
        let name = super::qualified_name(&mut self.cursor, "an expression")?;
        let constant = |value, ty| Value { operand: Operand::Constant(value), ty, span: name.span };
        let special = match name.text {
            "threadIdx" => Special::ThreadIndex,
            "blockIdx" => Special::BlockIndex,
            "blockDim" => Special::BlockSize,
            "gridDim" => Special::GridSize,
            "static_cast" | "reinterpret_cast" | "const_cast" => {
                self.cursor.expect("<")?;
                let ty = self.type_name(">")?;
                let operand = self.bracketed()?;
                return self.cast(operand, &ty);
            }
            other => {
                return Ok(Expr::Value(match other {
                    "true" | "false" => constant((other == "true").into(), Ty::Bool),
                    "nullptr" | "NULL" => constant(0, Object::from(Ty::Void).pointer()),
                    "warpSize" => constant(WARP_SIZE as u64, Ty::INT),
                    _ if self.cursor.at("(") => self.call(name, first)?,
                    _ => return Err(self.unknown(name)),
                }));
            }
        };
        self.cursor.expect(".")?;
        let axis = ["x", "y", "z"].iter().position(|axis| self.cursor.eat(axis));
        let special = special(axis.ok_or_else(|| self.cursor.expected("`x`, `y` or `z`"))? as u8);
        let span = self.cursor.since(first).span;
        let operand = self.code.produce(span, |destination| Op::Special { destination, special });
        Ok(Expr::Value(Value { operand, ty: Ty::UNSIGNED, span }))
    }

    /// `float(n)` or `cuda::atomic_ref<int>(x)`.
    fn construction(&mut self) -> Result<Expr, Error> {
        let first = self.cursor.peek();
        let specifiers = self.specifiers()?;
        let operand = self.direct_initializer()?;
        match specifiers.refers {
            true => Ok(specifiers.refer_to(operand)?.at(self.cursor.since(first).span)),
            false => self.cast(operand, &specifiers.object.ty),
        }
    }
}
