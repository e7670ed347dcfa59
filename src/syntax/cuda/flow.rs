//! Truth values as branches, so that what a test guards depends on what the test read.

use super::code::{Code, Item, Label, known};
use super::types::Ty;
use super::value::{Expr, Value};
use crate::program::{Compare, Error, Function, Operand, Span, Test, Type};

/// A comparison that is still to be made, and the branches that have already settled the answer.
#[derive(Clone, Debug)]
pub struct Pending {
    test: Test,
    on_true: Vec<Label>,
    on_false: Vec<Label>,
    pub span: Span,
}

impl Pending {
    fn new(compare: Compare, ty: Type, [left, right]: [Operand; 2], span: Span) -> Self {
        let test = Test { compare, ty, left, right };
        Pending { test, on_true: Vec::new(), on_false: Vec::new(), span }
    }

    fn nonzero(operand: Operand, span: Span) -> Self {
        Pending::new(Compare::Ne, Type::U32, [operand, Operand::Constant(0)], span)
    }

    /// The test is never of floats, so each comparison has an opposite.
    pub fn negated(self) -> Self {
        let compare = match self.test.compare {
            Compare::Eq => Compare::Ne,
            Compare::Ne => Compare::Eq,
            Compare::Lt => Compare::Ge,
            Compare::Le => Compare::Gt,
            Compare::Gt => Compare::Le,
            Compare::Ge => Compare::Lt,
        };
        let test = Test { compare, ..self.test };
        Pending { test, on_true: self.on_false, on_false: self.on_true, span: self.span }
    }

    fn has_branches(&self) -> bool {
        !self.on_true.is_empty() || !self.on_false.is_empty()
    }

    fn known(&self) -> Option<bool> {
        known(self.test).filter(|_| !self.has_branches())
    }
}

/// An operand of `&&` or `?:`, with the code that evaluates it set aside.
pub struct Deferred<T> {
    pub code: Vec<Item>,
    pub result: T,
}

impl Code {
    pub fn compare(
        &mut self,
        compare: Compare,
        [left, right]: [Value; 2],
        span: Span,
    ) -> Result<Pending, Error> {
        let (operands, ty) = match (&left.ty, &right.ty) {
            (Ty::Pointer(_), Ty::Pointer(_)) => ([left.operand, right.operand], Type::U64),
            (Ty::Pointer(_), _) => {
                ([left.operand, self.convert(right, &left.ty)?.operand], Type::U64)
            }
            _ => self.balance(left, right)?,
        };
        Ok(match ty.is_float() {
            true => Pending::nonzero(
                self.compute(Function::Compare(compare), ty, &operands, span),
                span,
            ),
            false => Pending::new(compare, ty, operands, span),
        })
    }

    /// An expression as a condition.
    pub fn test(&mut self, expr: Expr) -> Result<Pending, Error> {
        if let Expr::Test(pending) = expr {
            return Ok(pending);
        }
        let value = self.read(expr);
        let span = value.span;
        self.compare(Compare::Ne, [value, Value::int(0, span)], span)
    }

    /// Carries on where the condition holds. The labels are to be placed where it does not.
    pub fn guard(&mut self, condition: Pending) -> Vec<Label> {
        let Pending { test, on_true: mut exits, on_false: entries, span } = condition.negated();
        let exit = self.label();
        self.branch(test, exit, span);
        self.place(entries);
        exits.push(exit);
        exits
    }

    /// A condition as 1 or 0.
    pub fn truth(&mut self, condition: Pending) -> Value {
        let branches = condition.has_branches();
        let Pending { test, on_true, on_false, span } = condition;
        let operands = [test.left, test.right];
        let mut operand = self.compute(Function::Compare(test.compare), test.ty, &operands, span);
        if branches {
            let (result, end) = (self.temporary(), self.label());
            self.assign(result, Type::U32, operand, span);
            for (labels, truth) in [(on_true, 1), (on_false, 0)] {
                if !labels.is_empty() {
                    self.jump(end, span);
                    self.place(labels);
                    self.copy(result, Type::U32, Operand::Constant(truth), span);
                }
            }
            self.place([end]);
            operand = Operand::Register(result);
        }
        Value { operand, ty: Ty::Bool, span }
    }

    /// `left && right`.
    pub fn both(&mut self, left: Pending, right: Deferred<Pending>) -> Pending {
        let Deferred { code, result: mut right } = right;
        match left.known() {
            Some(false) => return left,
            Some(true) => self.paste(code),
            None if !left.has_branches() && !right.has_branches() && self.is_pure(&code) => {
                let span = left.span;
                self.paste(code);
                let operands = [left, right].map(|side| self.truth(side).operand);
                return Pending::nonzero(
                    self.compute(Function::And, Type::U32, &operands, span),
                    span,
                );
            }
            None => {
                let mut exits = self.guard(left);
                self.paste(code);
                exits.append(&mut right.on_false);
                right.on_false = exits;
            }
        }
        right
    }

    /// `condition ? yes : no`.
    pub fn choose(
        &mut self,
        condition: Pending,
        arms: [Deferred<Value>; 2],
    ) -> Result<Value, Error> {
        let span = condition.span;
        let ty = match arms.each_ref().map(|arm| &arm.result) {
            [yes, no] if yes.ty == no.ty => yes.ty.clone(),
            [pointer @ Value { ty: Ty::Pointer(_), .. }, _]
            | [_, pointer @ Value { ty: Ty::Pointer(_), .. }] => pointer.ty.clone(),
            [yes, no] => Ty::Number(yes.common_type(no)?),
        };
        let finish = |code: &mut Code, arm: Deferred<Value>| {
            code.paste(arm.code);
            code.convert(arm.result, &ty).map(|value| value.operand)
        };
        let pure = !condition.has_branches() && arms.iter().all(|arm| self.is_pure(&arm.code));
        let [yes, no] = arms;
        let operand = if let Some(holds) = condition.known() {
            finish(self, if holds { yes } else { no })?
        } else if pure {
            let operands = [finish(self, yes)?, finish(self, no)?, self.truth(condition).operand];
            self.compute(Function::Select, ty.scalar(), &operands, span)
        } else {
            let (result, end) = (self.temporary(), self.label());
            let exits = self.guard(condition);
            let value = finish(self, yes)?;
            self.assign(result, ty.scalar(), value, span);
            self.jump(end, span);
            self.place(exits);
            let value = finish(self, no)?;
            self.assign(result, ty.scalar(), value, span);
            self.place([end]);
            Operand::Register(result)
        };
        Ok(Value { operand, ty, span })
    }
}
