//! mbarrier objects and asynchronous copies (ISA 9.7.13.15 and 9.7.9.25).

use super::assembler::{Role, Symbol};
use super::decoder::{Decoder, ONE, ZERO};
use super::spelling::{ORDERS, SCOPES, SPACES};
use super::statement::Form;
use crate::program::{
    Access, Address, Completion, Copy, Error, Function, MbarrierUpdate, Op, Operand, Order, Scope,
    Space, Type,
};

impl Decoder<'_, '_> {
    pub fn mbarrier(&mut self) -> Result<(), Error> {
        self.pick(SPACES);
        self.has("b64");
        let op = if self.has("pending_count") {
            return self.unsupported();
        } else if self.has("init") {
            self.arity(2..=2)?;
            Op::MbarrierInit { address: self.shared(0)?, count: self.value(1, Type::U32)? }
        } else if self.has("inval") {
            self.arity(1..=1)?;
            update(self.shared(0)?, MbarrierUpdate::Invalidate, [ZERO; 2], Access::weak(Type::U64))
        } else if self.has_any(&["test_wait", "try_wait"]) {
            self.has("parity");
            self.arity(3..=4)?;
            Op::MbarrierWait {
                destination: self.destination(&self.arguments[0], Type::U32)?,
                address: self.shared(1)?,
                phase: self.value(2, Type::U64)?,
                access: self.mbarrier_access(Order::Acquire)?,
            }
        } else if let Some(update) = self.pick(&[
            ("arrive", MbarrierUpdate::Arrive),
            ("arrive_drop", MbarrierUpdate::ArriveAndDrop),
        ]) {
            let expects = self.has("expect_tx");
            let counted = expects || self.has("noComplete");
            self.arity(if counted { 3..=3 } else { 2..=3 })?;
            let amount = self.optional(2, Type::U32)?.unwrap_or(ONE);
            Op::MbarrierUpdate {
                destination: self.target(&self.arguments[0], Type::U64)?,
                address: self.shared(1)?,
                update,
                operands: if expects { [ONE, amount] } else { [amount, ZERO] },
                access: self.mbarrier_access(Order::Release)?,
            }
        } else {
            let kinds =
                &[("expect_tx", MbarrierUpdate::Arrive), ("complete_tx", MbarrierUpdate::Complete)];
            let kind = self.choose(kinds, "an operation, such as `.arrive`")?;
            self.arity(2..=2)?;
            let operands = [ZERO, self.value(1, Type::U32)?];
            update(self.shared(0)?, kind, operands, self.mbarrier_access(Order::Relaxed)?)
        };
        self.emit(op);
        Ok(())
    }

    fn mbarrier_access(&mut self, default: Order) -> Result<Access, Error> {
        let order = self.pick(ORDERS).unwrap_or(default);
        let scope = self.pick(SCOPES).unwrap_or(Scope::Cta);
        if order != default && order != Order::Relaxed || scope > Scope::Cluster {
            return Err(self.error("has an order or a scope that it cannot have"));
        }
        Ok(Access::new(Type::U64, order, scope))
    }

    fn shared(&mut self, index: usize) -> Result<Address, Error> {
        Ok(self.address(index, Some(Space::Shared))?.0)
    }

    pub fn copy(&mut self) -> Result<(), Error> {
        self.require("async")?;
        let bulk = self.has("bulk");
        let op = if self.has("prefetch") {
            self.ignore_qualifiers();
            return Ok(());
        } else if self.has_any(&["reduce", "tensor", "multicast::cluster", "cp_mask"]) {
            return self.unsupported();
        } else if self.has("commit_group") {
            self.arity(0..=0)?;
            Op::CommitGroup { bulk }
        } else if self.has("wait_group") {
            self.arity(1..=1)?;
            let pending = self.constant(0)?.try_into().unwrap_or(u32::MAX);
            Op::WaitGroup { bulk, pending, sources_only: bulk && self.has("read") }
        } else if !bulk && self.has("wait_all") {
            self.arity(0..=0)?;
            self.emit(Op::CommitGroup { bulk });
            Op::WaitGroup { bulk, pending: 0, sources_only: false }
        } else if !bulk && self.has("mbarrier") {
            self.copy_arrive()?
        } else {
            Op::Copy(self.transfer(bulk)?)
        };
        self.emit(op);
        Ok(())
    }

    fn copy_arrive(&mut self) -> Result<Op, Error> {
        self.require("arrive")?;
        self.pick(SPACES);
        self.has("b64");
        self.arity(1..=1)?;
        let address = self.shared(0)?;
        if !self.has("noinc") {
            let access = Access::new(Type::U64, Order::Relaxed, Scope::Cta);
            self.emit(update(address, MbarrierUpdate::Raise, [ONE, ZERO], access));
        }
        Ok(Op::CopyArrive { address })
    }

    fn transfer(&mut self, bulk: bool) -> Result<Copy, Error> {
        self.take_cache_hints();
        let spaces = [self.pick(SPACES), self.pick(SPACES)];
        let completion = if !bulk {
            self.has_any(&["ca", "cg"]);
            self.arity(3..=4)?;
            Completion::Group
        } else if self.has("bulk_group") {
            self.arity(3..=3)?;
            Completion::BulkGroup
        } else {
            self.require("mbarrier::complete_tx::bytes")?;
            self.arity(4..=4)?;
            Completion::Mbarrier(self.shared(3)?)
        };
        let (destination, source) = (self.address(0, spaces[0])?.0, self.address(1, spaces[1])?.0);
        let bytes = self.value(2, Type::U32)?;
        let source_bytes = if bulk { bytes } else { self.source_bytes(bytes)? };
        Ok(Copy { destination, source, bytes, source_bytes, completion })
    }

    /// The fourth operand of `cp.async`: a size, or a predicate that says to read nothing.
    fn source_bytes(&mut self, bytes: Operand) -> Result<Operand, Error> {
        let ignores = match self.arguments.get(3).map(|argument| &argument.form) {
            None => return Ok(bytes),
            Some(Form::Name(name, _)) => {
                matches!(self.symbol(*name, Role::Value)?, Symbol::Predicate(_))
            }
            Some(form) => matches!(form, Form::Not(_)),
        };
        let value = self.value(3, Type::U32)?;
        Ok(if ignores {
            self.compute(Function::Select, Type::U32, &[ZERO, bytes, value])
        } else {
            value
        })
    }
}

fn update(address: Address, update: MbarrierUpdate, operands: [Operand; 2], access: Access) -> Op {
    Op::MbarrierUpdate { destination: None, address, update, operands, access }
}
