//! What a compiler that sees one thread can tell about two addresses.

use rustc_hash::FxHashMap;

use super::{Draft, Step};
use crate::program::{
    Dialect, Function, Intrinsic, Memory, Op, Operand, Program, Register, Space, Special, Type,
    VariableId,
};

/// Sums are kept modulo this. It divides the modulus of all 32-bit and 64-bit arithmetic, and the
/// distance between two names of one byte.
const MODULUS: u32 = 1 << 24;
const MOST_TERMS: usize = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct Value {
    /// Values with one number are equal.
    pub number: u32,
    /// A sum of multiples of other numbered values, in order of number, and a constant.
    terms: Vec<(u32, u32)>,
    constant: u32,
    /// The variable that it points into.
    variable: Option<VariableId>,
}

#[derive(PartialEq, Eq, Hash)]
enum Recipe {
    Constant(u64),
    Special(Special),
    Apply(Function, Type, [u32; 3]),
}

/// The variable that a constant points into, or just before as `a - 1` does.
pub(super) fn variable_at(memory: &Memory, constant: u64) -> Option<VariableId> {
    let (id, offset) = memory.nearest(constant)?;
    let variable = memory.variable(id);
    (offset.unsigned_abs() <= variable.bytes).then(|| variable.alias_of.unwrap_or(id))
}

/// The bytes that a load or a store touches.
#[derive(Clone, Debug)]
pub(super) struct Extent {
    base: Value,
    offset: i64,
    pub bytes: u32,
    space: Option<Space>,
}

impl Extent {
    pub fn is(&self, other: &Extent) -> bool {
        (self.base.number, self.offset, self.bytes)
            == (other.base.number, other.offset, other.bytes)
    }

    fn start(&self) -> u32 {
        self.base.constant.wrapping_add(self.offset as u32) % MODULUS
    }

    /// How many bytes ahead `other` starts, if both lie in one aligned unit of this size.
    pub fn beside(&self, other: &Extent, unit: u32) -> Option<i64> {
        let aligned = self.base.terms.iter().all(|term| term.1.is_multiple_of(unit));
        let alike = self.base.variable.is_some()
            && (self.base.variable, &self.base.terms, self.bytes)
                == (other.base.variable, &other.base.terms, other.bytes);
        (aligned && alike && self.start() / unit == other.start() / unit)
            .then(|| i64::from(other.start()) - i64::from(self.start()))
    }

    pub fn may_overlap(&self, other: &Extent, program: &Program) -> bool {
        if self.space.zip(other.space).is_some_and(|(a, b)| a != b) {
            return false;
        }
        if let Some((a, b)) = self.base.variable.zip(other.base.variable) {
            let space = |id| program.memory.variable(id).space;
            // To ptxas any two global addresses may be the same.
            let named = program.dialect == Dialect::CudaLitmus || space(a) == Space::Shared;
            if a != b && (named || space(a) != space(b)) {
                return false;
            }
        }
        let ahead = other.start().wrapping_sub(self.start()) % MODULUS;
        self.base.terms != other.base.terms || ahead < self.bytes || MODULUS - ahead < other.bytes
    }
}

/// The values of the registers, as a pass walks through the blocks in order.
pub(super) struct Values<'a> {
    memory: &'a Memory,
    /// Whether each register has one definition.
    single: Vec<bool>,
    /// Whether each block that is still to come, last first, defines values for good.
    runs_once: Vec<bool>,
    lasting: FxHashMap<Register, Value>,
    current: FxHashMap<Register, Value>,
    /// What the current block has written.
    written: Vec<Register>,
    numbers: FxHashMap<Recipe, u32>,
    count: u32,
}

impl<'a> Values<'a> {
    pub fn new(draft: &Draft<'a>) -> Self {
        // A litmus test may read a register's starting value where a branch skips its definition.
        let lasts = |(index, in_loop): (usize, bool)| !in_loop && (index == 0 || draft.is_module());
        Values {
            memory: &draft.program.memory,
            single: draft.usage().iter().map(|usage| usage.writes == 1).collect(),
            runs_once: draft.in_loop().into_iter().enumerate().rev().map(lasts).collect(),
            lasting: FxHashMap::default(),
            current: FxHashMap::default(),
            written: Vec::new(),
            numbers: FxHashMap::default(),
            count: 0,
        }
    }

    pub fn end_block(&mut self) {
        if self.runs_once.pop() == Some(true) {
            let single = |register: &Register| self.single[register.index()];
            let written = self.written.iter().filter(|register| single(register));
            self.lasting.extend(written.filter_map(|register| self.current.remove_entry(register)));
        }
        self.current.clear();
        self.written.clear();
    }

    fn opaque(&mut self, recipe: Option<Recipe>) -> Value {
        self.count += 1;
        let number = recipe.map_or(self.count, |r| *self.numbers.entry(r).or_insert(self.count));
        Value { number, terms: vec![(number, 1)], ..Value::default() }
    }

    pub fn of(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Constant(constant) => Value {
                number: self.opaque(Some(Recipe::Constant(constant))).number,
                terms: Vec::new(),
                constant: constant as u32 % MODULUS,
                variable: variable_at(self.memory, constant),
            },
            Operand::Register(register) => {
                if let Some(known) = self.current.get(&register).or(self.lasting.get(&register)) {
                    return known.clone();
                }
                let value = self.opaque(None);
                self.current.insert(register, value.clone());
                value
            }
        }
    }

    /// What a plain access or a relaxed atomic touches. Call it before `run`.
    pub fn extent(&mut self, step: &Step) -> Option<Extent> {
        let (address, _) = step.op.access()?;
        let mut extent = Extent {
            base: self.of(address.base),
            offset: address.offset,
            bytes: 0,
            space: step.space,
        };
        for (element, access) in step.elements().filter_map(Op::access) {
            if (element.base, element.offset)
                != (address.base, address.offset + i64::from(extent.bytes))
            {
                return None;
            }
            extent.bytes += access.ty.bytes();
        }
        (step.is_plain_load() || step.is_unordered_write()).then_some(extent)
    }

    pub fn run(&mut self, step: &Step) {
        for &output in &step.outputs {
            let value = match step.op {
                _ if step.guard.is_some() || !step.is_pure() => self.opaque(None),
                Op::Compute { function, ty, operands, .. } => self.apply(function, ty, operands),
                Op::Special { special, .. } => self.opaque(Some(Recipe::Special(special))),
                _ => self.opaque(None),
            };
            self.current.insert(output, value);
            self.written.push(output);
        }
    }

    fn apply(&mut self, function: Function, ty: Type, operands: [Operand; 3]) -> Value {
        let [a, b, c] = operands.map(|operand| self.of(operand));
        let numbers = [a.number, b.number, c.number];
        let result = self.opaque(Some(Recipe::Apply(function, ty, numbers)));
        let is_wide = |ty: Type| !ty.is_float() && ty.bits() >= 32;
        let product = || match (a.terms.is_empty(), b.terms.is_empty()) {
            (_, true) => Some(a.times(b.constant)),
            (true, _) => Some(b.times(a.constant)),
            _ => None,
        };
        let sum = match (function, operands[1]) {
            _ if !is_wide(ty) => None,
            (Function::Move, _) => Some(a),
            (Function::Convert(from), _) if is_wide(from) => Some(a),
            (Function::Add, _) => Some(a.plus(&b)),
            (Function::Sub, _) if b.variable.is_none() => Some(a.plus(&b.times(u32::MAX))),
            (Function::Mul | Function::Intrinsic(Intrinsic::MulWide), _) => product(),
            (Function::MulAdd, _) => Some(product().unwrap_or(result.clone().less(&c)).plus(&c)),
            (Function::Shl, Operand::Constant(shift @ 0..32)) => Some(a.times(1 << shift)),
            _ => None,
        };
        match sum {
            Some(sum) if sum.terms.len() <= MOST_TERMS => Value { number: result.number, ..sum },
            _ => result,
        }
    }
}

impl Value {
    fn times(&self, factor: u32) -> Value {
        let scale = |multiple: u32| multiple.wrapping_mul(factor) % MODULUS;
        let terms = self.terms.iter().map(|&(number, multiple)| (number, scale(multiple)));
        Value { terms: terms.collect(), constant: scale(self.constant), ..Value::default() }
    }

    fn less(self, other: &Value) -> Value {
        self.plus(&other.times(u32::MAX))
    }

    fn plus(mut self, other: &Value) -> Value {
        for &(number, multiple) in &other.terms {
            match self.terms.binary_search_by_key(&number, |term| term.0) {
                Ok(index) => self.terms[index].1 = (self.terms[index].1 + multiple) % MODULUS,
                Err(index) => self.terms.insert(index, (number, multiple)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self.constant = (self.constant + other.constant) % MODULUS;
        self.variable = self.variable.xor(other.variable);
        self
    }
}
