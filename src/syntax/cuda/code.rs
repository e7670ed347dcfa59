//! The body under construction: its instructions, labels and registers.

use crate::program::{Body, Function, Instruction, Op, Operand, Register, Span, Test, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

/// Until the body is finished a branch targets a label, so stretches of code can be moved.
#[derive(Debug)]
pub enum Item {
    Label(Label),
    Instruction(Instruction),
}

#[derive(Debug, Default)]
pub struct Code {
    items: Vec<Item>,
    labels: u32,
    /// Empty for a temporary.
    register_names: Vec<String>,
    pub local_bytes: u32,
}

impl Code {
    pub fn variable(&mut self, name: &str) -> Register {
        self.register_names.push(name.to_owned());
        Register(self.register_names.len() as u32 - 1)
    }

    pub fn temporary(&mut self) -> Register {
        self.variable("")
    }

    pub fn emit(&mut self, op: Op, span: Span) {
        self.items.push(Item::Instruction(Instruction { op, origin: span.into() }));
    }

    /// Emits an instruction that writes a new temporary.
    pub fn produce(&mut self, span: Span, op: impl FnOnce(Register) -> Op) -> Operand {
        let destination = self.temporary();
        self.emit(op(destination), span);
        Operand::Register(destination)
    }

    /// Applies a function, at once if its operands are constant.
    pub fn compute(
        &mut self,
        function: Function,
        ty: Type,
        given: &[Operand],
        span: Span,
    ) -> Operand {
        let mut operands = [Operand::UNUSED; 3];
        operands[..given.len()].copy_from_slice(given);
        if given.iter().all(|operand| operand.register().is_none()) {
            return Operand::Constant(function.apply(ty, operands.map(|known| known.value(&[]))));
        }
        self.produce(span, |destination| Op::Compute { destination, function, ty, operands })
    }

    /// Sets a register. A value that was just made is made there instead, since a move would
    /// wait for a load that the program has not used yet.
    pub fn assign(&mut self, register: Register, ty: Type, value: Operand, span: Span) {
        if let Some(Item::Instruction(last)) = self.items.last_mut()
            && let Op::Compute { destination, .. }
            | Op::Special { destination, .. }
            | Op::Load { destination, .. }
            | Op::Atomic { destination: Some(destination), .. }
            | Op::Warp { destination: Some(destination), .. } = &mut last.op
            && value == Operand::Register(*destination)
            && self.register_names[destination.index()].is_empty()
        {
            *destination = register;
        } else {
            self.copy(register, ty, value, span);
        }
    }

    /// Sets a register and leaves `value` as it is.
    pub fn copy(&mut self, destination: Register, ty: Type, value: Operand, span: Span) {
        let operands = [value, Operand::UNUSED, Operand::UNUSED];
        self.emit(Op::Compute { destination, function: Function::Move, ty, operands }, span);
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn place(&mut self, labels: impl IntoIterator<Item = Label>) {
        self.items.extend(labels.into_iter().map(Item::Label));
    }

    pub fn jump(&mut self, target: Label, span: Span) {
        self.emit(Op::Branch { test: None, target: target.0 }, span);
    }

    pub fn branch(&mut self, test: Test, target: Label, span: Span) {
        match known(test) {
            Some(true) => self.jump(target, span),
            Some(false) => {}
            None => self.emit(Op::Branch { test: Some(test), target: target.0 }, span),
        }
    }

    pub fn mark(&self) -> usize {
        self.items.len()
    }

    /// Takes out everything since a mark.
    pub fn cut(&mut self, mark: usize) -> Vec<Item> {
        self.items.split_off(mark)
    }

    pub fn paste(&mut self, items: Vec<Item>) {
        self.items.extend(items);
    }

    /// Adds instructions whose branch targets are indices into their own list.
    pub fn splice(&mut self, instructions: Vec<Instruction>, span: Span) {
        let first = self.labels;
        for Instruction { mut op, .. } in instructions {
            if let Op::Branch { target, .. } = &mut op {
                *target += first;
            }
            let here = self.label();
            self.place([here]);
            self.emit(op, span);
        }
        let end = self.label();
        self.place([end]);
    }

    /// Whether the code may run when C would have skipped it, as it only fills temporaries.
    pub fn is_pure(&self, items: &[Item]) -> bool {
        items.iter().all(|item| {
            matches!(item, Item::Instruction(Instruction {
                op: Op::Compute { destination, .. } | Op::Special { destination, .. }, ..
            }) if self.register_names[destination.index()].is_empty())
        })
    }

    pub fn finish(self) -> Body {
        let mut code = Vec::with_capacity(self.items.len());
        let mut positions = vec![0; self.labels as usize];
        for item in self.items {
            match item {
                Item::Label(label) => positions[label.0 as usize] = code.len() as u32,
                Item::Instruction(instruction) => code.push(instruction),
            }
        }
        for instruction in &mut code {
            if let Op::Branch { target, .. } = &mut instruction.op {
                *target = positions[*target as usize];
            }
        }
        let named = |(index, name): (usize, String)| match name.is_empty() {
            true => format!("%t{index}"),
            false => name,
        };
        Body {
            code,
            registers: vec![0; self.register_names.len()],
            register_names: self.register_names.into_iter().enumerate().map(named).collect(),
            local_bytes: self.local_bytes,
            starts_dependents: false,
        }
    }
}

/// The result of a test between constants.
pub fn known(test: Test) -> Option<bool> {
    (test.left.register().is_none() && test.right.register().is_none()).then(|| test.holds(&[]))
}
