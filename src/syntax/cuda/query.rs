//! The names in a test's condition: locals of a thread, and variables in memory.

use super::types::Ty;
use super::value::{Expr, Value};
use super::{Parser, thread};
use crate::program::{Address, Error, Observed, Operand, Place, Program, Space, Subject, ThreadId};
use crate::syntax::condition::{self, ConditionParser, Named};
use crate::syntax::cursor::{Cursor, Kind};
use crate::syntax::directive::Directives;

impl<'a> Parser<'a> {
    /// Reads the rest of the file and the directives into `program`.
    pub(super) fn query(
        &mut self,
        mut directives: Directives<'a>,
        program: &mut Program,
    ) -> Result<(), Error> {
        let mut cursor = self.cursor.clone();
        let mut resolve = |cursor: &mut Cursor<'a>, _| self.at_cursor(cursor, |p| p.named(program));
        (program.observed, program.filter, program.condition) =
            ConditionParser::new(&mut resolve).clauses(&mut cursor, &mut directives)?;
        directives.annotate(program);
        Ok(())
    }

    fn named(&mut self, program: &Program) -> Result<Named, Error> {
        let first = self.cursor.peek();
        if self.cursor.peek_ahead(1).text == ":" {
            return self.register(program).map(Named::Column);
        }
        let address_of = self.cursor.eat("&");
        let name = self.cursor.peek();
        if name.kind != Kind::Word {
            return Err(self.cursor.expected("a variable such as `x`, `a[1]` or `P0:r0`"));
        }
        if self.lookup(name.text).is_none() {
            let owner = self.locals.iter().position(|locals| locals.contains_key(name.text));
            return Err(name.error(match owner {
                Some(body) => format!("`{0}` is local to a thread: write `P{body}:{0}`", name.text),
                None => format!("`{}` is not declared outside the bodies", name.text),
            }));
        }
        let expr = self.postfix()?;
        let written = self.cursor.since(first);
        let (address, object) = match expr {
            Expr::Value(value @ Value { .. }) if !address_of => {
                return value.integer().and(value.constant()).map(Named::Constant);
            }
            Expr::Memory(Address { base: Operand::Constant(address), .. }, object, _) => {
                (address, object)
            }
            _ => return Err(written.error("an index in a condition must be a constant")),
        };
        if address_of {
            return Ok(Named::Constant(address));
        }
        if let Ty::Array(..) = object.ty {
            return Err(written.error("this is an array: give an index"));
        }
        let inside = |&(variable, offset): &(_, i64)| {
            let bytes = self.memory.variable(variable).bytes;
            offset >= 0 && offset as u64 + object.ty.bytes() <= bytes
        };
        let (variable, offset) = (self.memory.nearest(address).filter(inside))
            .ok_or_else(|| written.error("this is outside the array"))?;
        let one_block = program.threads.iter().all(|thread| thread.placement.cta == 0);
        if self.memory.variable(variable).space == Space::Shared && !one_block {
            let message = "each block has its own copy of this: read it into a local or a global";
            return Err(written.error(message));
        }
        Ok(Named::Column(Observed {
            name: condition::one_line(written.text),
            subject: Subject::Memory(Place { variable, owner: 0, offset: offset as u32 }),
            ty: object.ty.scalar(),
        }))
    }

    /// `P1:r0` or `1:r0`. Of several locals with one name, the outermost is meant.
    fn register(&mut self, program: &Program) -> Result<Observed, Error> {
        let owner = self.cursor.bump();
        let number = thread::thread_number(owner.text).or(owner.text.parse().ok());
        let number = (number.filter(|&number| number < program.threads.len()))
            .ok_or_else(|| owner.error(format!("there is no thread `{}`", owner.text)))?;
        self.cursor.expect(":")?;
        let name = self.cursor.word("the name of a local variable")?;
        let locals = self.locals[program.threads[number].body.index()].get(name.text);
        let problem = match locals.map_or(&[][..], Vec::as_slice) {
            [local] => {
                return Ok(Observed {
                    name: format!("P{number}:{}", name.text),
                    subject: Subject::Register(ThreadId(number as u32), local.register),
                    ty: local.ty,
                });
            }
            [] => "no scalar variable",
            _ => "more than one variable",
        };
        Err(name.error(format!("P{number} has {problem} called `{}`", name.text)))
    }
}
