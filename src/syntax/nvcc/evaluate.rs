//! Runs a kernel of the harness. A launch has only constants. In a condition, a value that is
//! read from global memory is a column of the outcome, and a branch on one takes both paths.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::program::{
    Error, Formula, Function, Memory, Observed, Op, Operand, Place, Space, Subject, Term, Type,
};
use crate::syntax::cleanup::Inlined;
use crate::syntax::limits;

#[derive(Clone, Debug)]
pub enum Value {
    Constant(u64),
    /// With its number of nodes.
    Term(Rc<Term>, usize),
}

impl Value {
    pub fn term(&self) -> Term {
        match self {
            Value::Constant(bits) => Term::Constant(*bits),
            Value::Term(term, _) => Term::clone(term),
        }
    }

    pub fn constant(&self) -> Option<u64> {
        if let Value::Constant(bits) = self { Some(*bits) } else { None }
    }

    fn apply(function: Function, ty: Type, operands: &[Value]) -> Result<Value, Error> {
        let bits = [0, 1, 2].map(|index| operands.get(index).map_or(Some(0), Value::constant));
        if let [Some(a), Some(b), Some(c)] = bits {
            return Ok(Value::Constant(function.apply(ty, [a, b, c])));
        } else if function == Function::Move && ty.bits() == 64 {
            return Ok(operands[0].clone());
        }
        let size = |value: &Value| if let Value::Term(_, size) = value { *size } else { 0 };
        let size = 1 + operands.iter().map(size).sum::<usize>();
        if size > limits::TERM_SIZE {
            let limit = limits::TERM_SIZE;
            return Err(Error::new(format!("a value passes the limit of {limit} operations")));
        }
        let term = Term::Apply(function, ty, operands.iter().map(Value::term).collect());
        Ok(Value::Term(Rc::new(term), size))
    }
}

/// One way through the kernel.
#[derive(Clone)]
pub struct Path {
    pc: usize,
    registers: Vec<Value>,
    /// Each byte of local memory: the value that it is part of, and which part.
    bytes: FxHashMap<u64, (Value, u64)>,
    /// The branches taken: a comparison, and whether it held.
    decisions: Vec<(Value, bool)>,
}

impl Path {
    fn value(&self, operand: Operand) -> Value {
        match operand {
            Operand::Constant(bits) => Value::Constant(bits),
            Operand::Register(register) => self.registers[register.index()].clone(),
        }
    }

    /// Bytes that nothing wrote are 0.
    pub fn read(&self, address: u64, ty: Type) -> Result<Value, Error> {
        let parts =
            (0..u64::from(ty.bytes())).map(|index| (index, self.bytes.get(&(address + index))));
        let whole = self.bytes.get(&address).map(|part| &part.0);
        let mut bits = 0;
        for (index, part) in parts {
            match (part, whole) {
                (None, None | Some(Value::Constant(_))) => {}
                (Some((Value::Constant(all), at)), None | Some(Value::Constant(_))) => {
                    bits |= (all >> (8 * at) & 0xff) << (8 * index);
                }
                (Some((Value::Term(term, _), at)), Some(Value::Term(first, _)))
                    if *at == index && Rc::ptr_eq(term, first) => {}
                _ => return Err(Error::new("a value is taken apart into bytes")),
            }
        }
        let term = whole.filter(|whole| whole.constant().is_none()).cloned();
        Value::apply(Function::Move, ty, &[term.unwrap_or(Value::Constant(bits))])
    }

    pub fn conditions(&self) -> impl Iterator<Item = Formula> {
        self.decisions.iter().map(|(comparison, held)| match Formula::Holds(comparison.term()) {
            formula if *held => formula,
            formula => Formula::Not(Box::new(formula)),
        })
    }
}

/// What a read of global memory gives.
pub enum Globals<'g> {
    /// The starting value.
    Initial,
    /// An earlier launch may have changed it, so only constant memory can be read.
    Unknown,
    Final(&'g mut Vec<Observed>),
}

pub struct Evaluator<'e> {
    pub memory: &'e Memory,
    pub globals: Globals<'e>,
}

impl Evaluator<'_> {
    /// Calls `ended` on each path that reaches the end.
    pub fn run(
        &mut self,
        kernel: &Inlined,
        ended: &mut dyn FnMut(Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut registers = vec![Value::Constant(0); kernel.registers];
        for depot in &kernel.depots {
            registers[depot.base.index()] = Value::Constant(depot.address);
        }
        let mut paths =
            vec![Path { pc: 0, registers, bytes: FxHashMap::default(), decisions: Vec::new() }];
        let mut steps = 0;
        while let Some(mut path) = paths.pop() {
            while let Some((op, _)) = kernel.code.ops.get(path.pc).filter(|(op, _)| *op != Op::Exit)
            {
                path.pc += 1;
                let fork = self.step(&mut path, op)?;
                steps +=
                    1 + fork.as_ref().map_or(0, |fork| fork.registers.len() + fork.decisions.len());
                paths.extend(fork);
                if steps > limits::EVALUATION_STEPS {
                    let limit = limits::EVALUATION_STEPS;
                    return Err(Error::new(format!("it passes the limit of {limit} steps")));
                }
            }
            ended(path)?;
        }
        Ok(())
    }

    /// Returns the other path of a branch that may go either way.
    fn step(&mut self, path: &mut Path, op: &Op) -> Result<Option<Path>, Error> {
        let at = |path: &Path, address: crate::program::Address| {
            let base = path.value(address.base).constant();
            let base = base.ok_or_else(|| Error::new("an index or a pointer is not a constant"))?;
            Ok::<_, Error>(base.wrapping_add_signed(address.offset))
        };
        match *op {
            Op::Compute { destination, function, ty, operands } => {
                let used = operands.iter().rposition(|&operand| operand != Operand::UNUSED);
                let operands = operands.map(|operand| path.value(operand));
                let count =
                    used.unwrap_or(0).max(usize::from(matches!(function, Function::Compare(_))))
                        + 1;
                path.registers[destination.index()] =
                    Value::apply(function, ty, &operands[..count])?;
            }
            Op::Branch { test: None, target } => path.pc = target as usize,
            Op::Branch { test: Some(test), target } => {
                let sides = [path.value(test.left), path.value(test.right)];
                match Value::apply(Function::Compare(test.compare), test.ty, &sides)? {
                    Value::Constant(0) => {}
                    Value::Constant(_) => path.pc = target as usize,
                    comparison => {
                        let mut taken = Path { pc: target as usize, ..path.clone() };
                        taken.decisions.push((comparison.clone(), true));
                        path.decisions.push((comparison, false));
                        return Ok(Some(taken));
                    }
                }
            }
            Op::Load { destination, address, access } => {
                let address = at(path, address)?;
                path.registers[destination.index()] = match Memory::space_of(address) {
                    Space::Local => path.read(address, access.ty)?,
                    _ => self.global(address, access.ty)?,
                };
            }
            Op::Store { address, value, access } => {
                let (address, value) = (at(path, address)?, path.value(value));
                if Memory::space_of(address) != Space::Local {
                    return Err(Error::new("it writes to memory"));
                }
                let parts = 0..u64::from(access.ty.bytes());
                path.bytes.extend(parts.map(|index| (address + index, (value.clone(), index))));
            }
            Op::Fence { .. } => {}
            Op::Unsupported(ref what) => {
                return Err(Error::new(format!("`{what}` is not supported")));
            }
            _ => return Err(Error::new("it does more than read memory and compute")),
        }
        Ok(None)
    }

    fn global(&mut self, address: u64, ty: Type) -> Result<Value, Error> {
        let inside = |&(id, offset): &(_, i64)| {
            let variable = self.memory.variable(id);
            variable.space == Space::Global
                && offset >= 0
                && offset as u64 + u64::from(ty.bytes()) <= variable.bytes
        };
        let (id, offset) = self.memory.nearest(address).filter(inside).ok_or_else(|| {
            Error::new("it reads outside the bounds of every variable in global memory")
        })?;
        let variable = self.memory.variable(id);
        let initial = Value::Constant(ty.extend(variable.initial_value(offset as u32, ty.bytes())));
        match &mut self.globals {
            Globals::Initial => Ok(initial),
            _ if variable.constant => Ok(initial),
            Globals::Unknown => {
                Err(Error::new(format!("an earlier launch may change `{}`", variable.name)))
            }
            Globals::Final(columns) => {
                let subject =
                    Subject::Memory(Place { variable: id, owner: 0, offset: offset as u32 });
                let same = |column: &Observed| {
                    column.subject == subject && column.ty.bytes() == ty.bytes()
                };
                let index = columns.iter().position(same).unwrap_or_else(|| {
                    columns.push(Observed { name: String::new(), subject, ty: ty.signed() });
                    columns.len() - 1
                });
                // The column's sign is settled later, so the term must not rely on it.
                Value::apply(Function::Move, ty, &[Value::Term(Rc::new(Term::Observed(index)), 1)])
            }
        }
    }
}
