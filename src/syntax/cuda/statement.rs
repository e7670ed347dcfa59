//! Statements and control flow.

use rustc_hash::FxHashMap;

use super::code::Label;
use super::types::Ty;
use super::{Parser, needs_cu_file};
use crate::program::{Compare, Error, Op, Operand, Test, Type};
use crate::syntax::cursor::{Kind, Token};

/// Where the jumps of the present statement lead.
#[derive(Default)]
pub struct Targets<'a> {
    on_break: Option<Label>,
    on_continue: Option<Label>,
    switch: Option<Switch>,
    /// The labels of `goto`, each with its first use until it has been placed.
    named: FxHashMap<&'a str, (Label, Option<Token<'a>>)>,
}

struct Switch {
    ty: Type,
    /// `None` is `default`.
    cases: FxHashMap<Option<u64>, Label>,
}

impl Targets<'_> {
    pub fn check_placed(&self) -> Result<(), Error> {
        let missing = self.named.values().filter_map(|label| label.1);
        match missing.min_by_key(|name| name.offset) {
            Some(name) => Err(name.error(format!("there is no label `{}`", name.text))),
            None => Ok(()),
        }
    }
}

impl<'a> Parser<'a> {
    /// Statements in braces, declared into the present scope.
    pub(super) fn statements(&mut self) -> Result<(), Error> {
        self.cursor.expect("{")?;
        while !self.cursor.eat("}") {
            self.statement()?;
        }
        Ok(())
    }

    fn substatement(&mut self) -> Result<(), Error> {
        self.scoped(|parser| match parser.cursor.at("{") {
            true => parser.statements(),
            false => parser.statement(),
        })
    }

    fn statement(&mut self) -> Result<(), Error> {
        loop {
            if self.cursor.at("#") {
                self.preprocessor_line()?;
            } else if !self.label()? {
                break;
            }
        }
        let keyword = self.cursor.peek();
        let parse = match keyword.text {
            "{" => return self.substatement(),
            "if" => Self::if_statement,
            "while" => Self::while_loop,
            "do" => Self::do_loop,
            "for" => Self::for_loop,
            "switch" => Self::switch,
            "break" | "continue" | "goto" | "return" => Self::jump,
            "using" => return self.using(),
            "asm" | "__asm__" => Self::inline_ptx,
            _ => return self.simple_statement(),
        };
        self.cursor.bump();
        parse(self, keyword)
    }

    /// A declaration, an expression or nothing, with its `;`.
    fn simple_statement(&mut self) -> Result<(), Error> {
        if self.starts_declaration(&self.cursor) {
            return self.declaration();
        }
        self.effects(";")
    }

    /// An expression or nothing, up to and including `close`.
    fn effects(&mut self, close: &str) -> Result<(), Error> {
        if !self.cursor.at(close) {
            let expr = self.expression()?;
            self.code.discard(expr);
        }
        self.cursor.expect(close).map(drop)
    }

    /// Places a label, `case` or `default`, if one comes next.
    fn label(&mut self) -> Result<bool, Error> {
        let first = self.cursor.peek();
        if first.kind != Kind::Word || first.text != "case" && self.cursor.peek_ahead(1).text != ":"
        {
            return Ok(false);
        }
        self.cursor.bump();
        let mut label = self.code.label();
        let repeated = if matches!(first.text, "case" | "default") {
            let value = (first.text == "case").then(|| self.value()).transpose()?;
            let value = value.map(|value| value.integer().and(value.constant())).transpose()?;
            let switch = self.body.targets.switch.as_mut();
            let switch = switch.ok_or_else(|| first.error("this is outside any `switch`"))?;
            switch.cases.insert(value.map(|value| switch.ty.extend(value)), label).is_some()
        } else {
            let entry = self.body.targets.named.entry(first.text).or_insert((label, Some(first)));
            label = entry.0;
            entry.1.take().is_none()
        };
        if repeated {
            return Err(self.cursor.since(first).error("this label has been used before"));
        }
        self.cursor.expect(":")?;
        self.code.place([label]);
        Ok(true)
    }

    fn jump(&mut self, keyword: Token<'a>) -> Result<(), Error> {
        let target = match keyword.text {
            "break" => self.body.targets.on_break,
            "continue" => self.body.targets.on_continue,
            "goto" => {
                let (name, label) = (self.cursor.word("a label")?, self.code.label());
                Some(self.body.targets.named.entry(name.text).or_insert((label, Some(name))).0)
            }
            _ => {
                self.code.emit(Op::Exit, keyword.span);
                return self.cursor.expect(";").map(drop);
            }
        };
        let target = target.ok_or_else(|| keyword.error("this is outside any loop"))?;
        self.code.jump(target, keyword.span);
        self.cursor.expect(";").map(drop)
    }

    /// A condition in brackets. The labels are to be placed where it is not `wanted`.
    fn condition(&mut self, wanted: bool) -> Result<Vec<Label>, Error> {
        let first = self.cursor.peek();
        let expr = self.bracketed()?;
        let mut test = self.code.test(expr)?;
        test.span = self.cursor.since(first).span;
        Ok(self.code.guard(if wanted { test } else { test.negated() }))
    }

    fn if_statement(&mut self, _: Token<'a>) -> Result<(), Error> {
        let mut ends = Vec::new();
        loop {
            let exits = self.condition(true)?;
            self.substatement()?;
            let otherwise = self.cursor.at("else").then(|| self.cursor.bump());
            if let Some(keyword) = otherwise {
                let end = self.code.label();
                self.code.jump(end, keyword.span);
                ends.push(end);
            }
            self.code.place(exits);
            if otherwise.is_none() {
                break;
            }
            if !self.cursor.eat("if") {
                self.substatement()?;
                break;
            }
        }
        self.code.place(ends);
        Ok(())
    }

    /// The body of a loop. `continue` leads to its end, and `break` to the label that it gives.
    fn loop_body(&mut self) -> Result<Label, Error> {
        let (end, next) = (self.code.label(), self.code.label());
        let targets = &mut self.body.targets;
        let outer = (targets.on_break.replace(end), targets.on_continue.replace(next));
        self.substatement()?;
        (self.body.targets.on_break, self.body.targets.on_continue) = outer;
        self.code.place([next]);
        Ok(end)
    }

    fn while_loop(&mut self, keyword: Token<'a>) -> Result<(), Error> {
        let top = self.code.label();
        self.code.place([top]);
        let exits = self.condition(true)?;
        let end = self.loop_body()?;
        self.code.jump(top, keyword.span);
        self.code.place(exits.into_iter().chain([end]));
        Ok(())
    }

    fn do_loop(&mut self, _: Token<'a>) -> Result<(), Error> {
        let turn = self.defer(|parser| {
            let end = parser.loop_body()?;
            parser.cursor.expect("while")?;
            Ok((end, parser.condition(false)?))
        })?;
        let (end, repeats) = turn.result;
        self.code.place(repeats);
        self.code.paste(turn.code);
        self.code.place([end]);
        self.cursor.expect(";").map(drop)
    }

    fn for_loop(&mut self, keyword: Token<'a>) -> Result<(), Error> {
        self.scoped(|parser| {
            parser.cursor.expect("(")?;
            parser.simple_statement()?;
            let top = parser.code.label();
            parser.code.place([top]);
            let mut exits = Vec::new();
            if !parser.cursor.at(";") {
                let expr = parser.expression()?;
                let test = parser.code.test(expr)?;
                exits = parser.code.guard(test);
            }
            parser.cursor.expect(";")?;
            let step = parser.defer(|parser| parser.effects(")"))?;
            exits.push(parser.loop_body()?);
            parser.code.paste(step.code);
            parser.code.jump(top, keyword.span);
            parser.code.place(exits);
            Ok(())
        })
    }

    fn switch(&mut self, keyword: Token<'a>) -> Result<(), Error> {
        let expr = self.bracketed()?;
        let value = self.code.read(expr);
        let (ty, end) = (value.integer()?, self.code.label());
        let left = self.code.cast(value, &Ty::Number(ty))?.operand;
        let targets = &mut self.body.targets;
        let inner = Switch { ty, cases: FxHashMap::default() };
        let outer = (targets.on_break.replace(end), targets.switch.replace(inner));
        let arms = self.defer(Self::substatement)?;
        self.body.targets.on_break = outer.0;
        let inner = std::mem::replace(&mut self.body.targets.switch, outer.1);
        let mut cases = Vec::from_iter(inner.into_iter().flat_map(|switch| switch.cases));
        cases.sort_by_key(|case| case.0);
        let mut otherwise = end;
        for (value, label) in cases {
            match value.map(Operand::Constant) {
                Some(right) => {
                    let test = Test { compare: Compare::Eq, ty, left, right };
                    self.code.branch(test, label, keyword.span);
                }
                None => otherwise = label,
            }
        }
        self.code.jump(otherwise, keyword.span);
        self.code.paste(arms.code);
        self.code.place([end]);
        Ok(())
    }

    /// `using namespace cuda;` changes nothing, as the namespaces are optional.
    pub(super) fn using(&mut self) -> Result<(), Error> {
        let keyword = self.cursor.bump();
        if !self.cursor.eat("namespace") {
            return Err(needs_cu_file(keyword, "type aliases"));
        }
        super::qualified_name(&mut self.cursor, "a namespace")?;
        self.cursor.expect(";").map(drop)
    }

    /// `#include <...>` and `#pragma unroll` change nothing; the rest of the preprocessor is absent.
    pub(super) fn preprocessor_line(&mut self) -> Result<(), Error> {
        let hash = self.cursor.bump();
        match (self.cursor.peek().text, self.cursor.peek_ahead(1).text) {
            ("include", "<") | ("pragma", "unroll") => {}
            ("include", _) => return Err(needs_cu_file(hash, "headers of your own")),
            _ => return Err(needs_cu_file(hash, "a constant is `const int N = 32;`, and macros")),
        }
        while self.cursor.peek().span.line == hash.span.line && !self.cursor.at_end() {
            self.cursor.bump();
        }
        Ok(())
    }
}
