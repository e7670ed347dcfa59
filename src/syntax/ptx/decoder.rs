//! Decodes one instruction: its guard, its qualifiers, its operands, and control flow.

use std::ops::RangeInclusive;

use super::assembler::{Assembler, Flavour, Label, Names, Role, Symbol};
use super::spelling::{self, ATOMS, COMPARES, LOADS, REDS, STORES, TYPES, Table};
use super::statement::{Argument, Form, Statement};
use crate::program::{
    Address, Compare, Error, Function, Op, Operand, Proxy, Register, Space, Span, Test, Type,
};
use crate::syntax::cursor::Token;

/// Instructions of the ISA that have no model here.
const UNMODELLED: &str = "alloca brkpt clusterlaunchcontrol discard istypep ldmatrix \
    mma movmatrix multimem stackrestore stacksave stmatrix suld suq sured sust tcgen05 tensormap \
    tex tld4 txq vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 \
    vmin vmin2 vmin4 vset vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma wmma";

/// Hints that change no value and order nothing. Launches never overlap here, so
/// `griddepcontrol` is one of them.
const HINTS: [&str; 6] =
    ["prefetch", "prefetchu", "applypriority", "pmevent", "setmaxnreg", "griddepcontrol"];

pub const ZERO: Operand = Operand::Constant(0);
pub const ONE: Operand = Operand::Constant(1);

pub struct Decoder<'d, 'a> {
    pub assembler: &'d mut Assembler<'a>,
    pub names: &'d mut dyn Names<'a>,
    pub statement: &'d Statement<'a>,
    pub arguments: &'d [Argument<'a>],
    /// Those not yet understood. Any that is left at the end is an error.
    qualifiers: Vec<&'a str>,
}

impl<'d, 'a> Decoder<'d, 'a> {
    pub fn new(
        assembler: &'d mut Assembler<'a>,
        names: &'d mut dyn Names<'a>,
        statement: &'d Statement<'a>,
    ) -> Self {
        let qualifiers = statement.qualifiers().collect();
        Decoder { assembler, names, statement, arguments: &statement.arguments, qualifiers }
    }

    pub fn decode(mut self) -> Result<(), Error> {
        let opcode = self.statement.opcode();
        match self.statement.guard {
            None => self.dispatch(opcode)?,
            Some((name, negated)) => {
                let predicate = self.named_value(name)?;
                if opcode == "bra" {
                    let target = self.jump_target()?;
                    self.assembler.branch_if(predicate, !negated, target);
                } else {
                    let skip = self.assembler.label();
                    self.assembler.branch_if(predicate, negated, skip);
                    self.dispatch(opcode)?;
                    self.assembler.place(skip);
                }
            }
        }
        self.stray_qualifier().map_or(Ok(()), Err)
    }

    fn dispatch(&mut self, opcode: &str) -> Result<(), Error> {
        match opcode {
            "ld" | "ldu" => self.load(Proxy::Generic),
            "st" => self.store(Proxy::Generic),
            "atom" | "red" => self.atomic(Proxy::Generic, opcode == "atom"),
            "mov" => self.mov(),
            "cvt" => self.convert(),
            "cvta" | "isspacep" | "getctarank" => self.address_query(opcode),
            "setp" | "set" => self.set(opcode == "setp"),
            "slct" => self.select_by_sign(),
            "testp" => self.test_float(),
            "addc" | "subc" | "madc" => self.with_carry(opcode),
            "add" | "sub" | "mad" if self.qualifiers.contains(&"cc") => self.with_carry(opcode),
            "bfi" | "bmsk" | "cnot" | "dp2a" | "dp4a" | "lop3" | "mad24" | "mul24" | "sad"
            | "shf" | "szext" => self.bit_operation(opcode),
            "activemask" if self.in_litmus() => self.unsupported(),
            "fence" | "membar" => self.fence(opcode == "membar"),
            "bar" | "barrier" => self.barrier(opcode == "bar"),
            "shfl" | "vote" | "match" | "redux" | "elect" => self.warp(opcode),
            "activemask" => self.active_mask(),
            "mbarrier" => self.mbarrier(),
            "cp" => self.copy(),
            "bra" | "brx" | "ret" | "exit" | "call" | "trap" | "nanosleep" => self.control(opcode),
            "createpolicy" => {
                self.ignore_qualifiers();
                self.arity(1..=5)?;
                self.assign(Function::Move, Type::U64, &[ZERO])
            }
            _ if opcode == "rcp" || spelling::find(spelling::FUNCTIONS, opcode).is_some() => {
                self.arithmetic(opcode)
            }
            _ if HINTS.contains(&opcode) => {
                self.assembler.code.starts_dependents |= self.has("launch_dependents");
                self.ignore_qualifiers();
                Ok(())
            }
            _ if self.in_litmus() && self.litmus_only(opcode)? => Ok(()),
            _ if UNMODELLED.split_whitespace().any(|known| known == opcode) => self.unsupported(),
            _ => Err(self.statement.mnemonic.error(format!("unknown instruction `{opcode}`"))),
        }
    }

    /// Decodes an instruction that litmus tests have and PTX lacks; false for any other.
    fn litmus_only(&mut self, opcode: &str) -> Result<bool, Error> {
        if let Some(proxy) = spelling::find(LOADS, opcode) {
            self.load(proxy)?;
        } else if let Some(proxy) = spelling::find(STORES, opcode) {
            self.store(proxy)?;
        } else if let Some(proxy) = spelling::find(ATOMS, opcode) {
            self.atomic(proxy, true)?;
        } else if let Some(proxy) = spelling::find(REDS, opcode) {
            self.atomic(proxy, false)?;
        } else if let Some(compare) =
            opcode.strip_prefix('b').and_then(|name| spelling::find(COMPARES, name))
        {
            self.arity(3..=3)?;
            let ty = self.ty()?;
            let test = Test { compare, ty, left: self.value(0, ty)?, right: self.value(1, ty)? };
            let target = self.assembler.find_label(self.name(2, "a label")?)?;
            self.assembler.branch(Some(test), target);
        } else if opcode == "goto" {
            self.control("bra")?;
        } else if opcode == "assert" {
            self.arity(1..=2)?;
            let message = match self.arguments.get(1) {
                None => "assertion".into(),
                Some(Argument { form: Form::Text(text), .. }) => text.clone(),
                Some(other) => return Err(Error::at(other.span, "expected a message in quotes")),
            };
            let condition = self.value(0, Type::U64)?;
            self.emit(Op::Assert { condition, message });
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn control(&mut self, opcode: &str) -> Result<(), Error> {
        self.has("uni");
        match opcode {
            "call" => return self.names.call(self.assembler, self.statement),
            "bra" => {
                let target = self.jump_target()?;
                self.assembler.branch(None, target);
            }
            "brx" => {
                self.require("idx")?;
                self.arity(2..=2)?;
                let left = self.value(0, Type::U32)?;
                for (label, index) in
                    self.assembler.find_targets(self.name(1, "a label")?)?.into_iter().zip(0..)
                {
                    let right = Operand::Constant(index);
                    let test = Test { compare: Compare::Eq, ty: Type::U32, left, right };
                    self.assembler.branch(Some(test), label);
                }
                self.emit(Op::Assert { condition: ZERO, message: "brx.idx is in range".into() });
            }
            "nanosleep" => {
                self.has("u32");
                self.arity(1..=1)?;
                let nanoseconds = self.value(0, Type::U32)?;
                self.emit(Op::Sleep { nanoseconds });
            }
            _ => {
                self.arity(0..=0)?;
                match (opcode, self.assembler.return_to) {
                    ("trap", _) => {
                        self.emit(Op::Assert { condition: ZERO, message: "trap".into() })
                    }
                    ("ret", Some(end)) => self.assembler.branch(None, end),
                    _ => self.emit(Op::Exit),
                }
            }
        }
        Ok(())
    }

    fn jump_target(&mut self) -> Result<Label, Error> {
        self.has("uni");
        self.arity(1..=1)?;
        self.assembler.find_label(self.name(0, "a label")?)
    }

    pub fn in_litmus(&self) -> bool {
        self.assembler.flavour == Flavour::Litmus
    }

    pub fn emit(&mut self, op: Op) {
        self.assembler.emit(op);
    }

    pub fn error(&self, complaint: &str) -> Error {
        let mnemonic = self.statement.mnemonic;
        mnemonic.error(format!("`{}` {complaint}", mnemonic.text))
    }

    /// The instruction is real, and has no model.
    pub fn unsupported(&mut self) -> Result<(), Error> {
        self.ignore_qualifiers();
        self.refuse(self.statement.mnemonic)
    }

    pub fn refuse(&mut self, what: Token) -> Result<(), Error> {
        if self.in_litmus() {
            return Err(what.error(format!("`{}` is not supported", what.text)));
        }
        self.emit(Op::Unsupported(what.text.into()));
        Ok(())
    }

    pub fn ignore_qualifiers(&mut self) {
        self.qualifiers.clear();
    }

    fn stray_qualifier(&self) -> Option<Error> {
        let stray = self.qualifiers.first()?;
        let mnemonic = self.statement.mnemonic;
        let before = mnemonic.text.rfind(&format!(".{stray}")).unwrap_or(0) as u32;
        let (column, length) = (mnemonic.span.column + before, stray.len() as u32 + 1);
        let message = format!("unknown or misplaced qualifier `.{stray}` in `{}`", mnemonic.text);
        Some(Error::at(Span { column, length, ..mnemonic.span }, message))
    }

    /// A qualifier is missing. A misspelt one is the likeliest cause, so that is named first.
    pub fn lacks(&mut self, what: &str) -> Error {
        self.qualifiers.retain(|qualifier| !spelling::is_common(qualifier));
        self.stray_qualifier().unwrap_or_else(|| self.error(&format!("needs {what}")))
    }

    pub fn take<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let mut qualifiers = self.qualifiers.iter().enumerate();
        let (index, value) = qualifiers.find_map(|(index, text)| Some((index, read(text)?)))?;
        self.qualifiers.remove(index);
        Some(value)
    }

    pub fn pick<T: Copy>(&mut self, table: Table<T>) -> Option<T> {
        self.take(|text| spelling::find(table, text))
    }

    pub fn choose<T: Copy>(&mut self, table: Table<T>, what: &str) -> Result<T, Error> {
        self.pick(table).ok_or_else(|| self.lacks(what))
    }

    pub fn has(&mut self, qualifier: &str) -> bool {
        self.has_any(&[qualifier])
    }

    /// Takes the first qualifier that is among these.
    pub fn has_any(&mut self, qualifiers: &[&str]) -> bool {
        self.take(|text| qualifiers.contains(&text).then_some(())).is_some()
    }

    pub fn require(&mut self, qualifier: &str) -> Result<(), Error> {
        if self.has(qualifier) { Ok(()) } else { Err(self.lacks(&format!("`.{qualifier}`"))) }
    }

    pub fn ty(&mut self) -> Result<Type, Error> {
        self.ty_or(Type::S64)
    }

    /// The next type, which a litmus test may leave out.
    pub fn ty_or(&mut self, default: Type) -> Result<Type, Error> {
        let default = self.in_litmus().then_some(default);
        self.pick(TYPES).or(default).ok_or_else(|| self.lacks("a type"))
    }

    pub fn arity(&self, counts: RangeInclusive<usize>) -> Result<(), Error> {
        let (found, (least, most)) = (self.arguments.len(), counts.clone().into_inner());
        if counts.contains(&found) {
            return Ok(());
        }
        let wanted = if least == most { least.to_string() } else { format!("{least} to {most}") };
        let noun = if most == 1 { "operand" } else { "operands" };
        Err(self.error(&format!("takes {wanted} {noun}, not {found}")))
    }

    fn name(&self, index: usize, what: &str) -> Result<Token<'a>, Error> {
        match self.arguments[index].form {
            Form::Name(name, 0) => Ok(name),
            _ => Err(Error::at(self.arguments[index].span, format!("expected {what}"))),
        }
    }

    pub fn symbol(&mut self, name: Token<'a>, role: Role) -> Result<Symbol, Error> {
        if let Some(symbol) = self.assembler.declared(self.names, name.text) {
            return Ok(symbol);
        }
        match (self.special(name)?, role) {
            (Some(_), Role::Destination(_)) => {
                Err(name.error("a special register cannot be written"))
            }
            (Some(Operand::Register(register)), _) => Ok(Symbol::Register(register)),
            (Some(Operand::Constant(value)), _) => Ok(Symbol::Constant(value)),
            (None, _) => self.names.lookup(name, role),
        }
    }

    fn named_value(&mut self, name: Token<'a>) -> Result<Operand, Error> {
        Ok(self.symbol(name, Role::Value)?.operand())
    }

    pub fn value(&mut self, index: usize, ty: Type) -> Result<Operand, Error> {
        self.value_of(&self.arguments[index], ty)
    }

    /// An operand that may be left out.
    pub fn optional(&mut self, index: usize, ty: Type) -> Result<Option<Operand>, Error> {
        self.arguments.get(index).map(|argument| self.value_of(argument, ty)).transpose()
    }

    /// The `N` operands after the result, which must be all that there are.
    pub fn sources<const N: usize>(&mut self, ty: Type) -> Result<[Operand; N], Error> {
        self.arity(N + 1..=N + 1)?;
        let mut operands = [ZERO; N];
        for (index, operand) in operands.iter_mut().enumerate() {
            *operand = self.value(index + 1, ty)?;
        }
        Ok(operands)
    }

    pub fn value_of(&mut self, argument: &Argument<'a>, ty: Type) -> Result<Operand, Error> {
        match &argument.form {
            Form::Number(number) => Ok(Operand::Constant(number.bits(ty))),
            Form::Name(name, offset) => Ok(match (self.named_value(*name)?, *offset as u64) {
                (operand, 0) => operand,
                (Operand::Constant(base), offset) => Operand::Constant(base.wrapping_add(offset)),
                (base, offset) => {
                    self.compute(Function::Add, ty, &[base, Operand::Constant(offset)])
                }
            }),
            Form::Not(name) => {
                let predicate = self.named_value(*name)?;
                Ok(self.negate(predicate))
            }
            Form::Vector(only) | Form::List(only) if only.len() == 1 => self.value_of(&only[0], ty),
            _ => Err(Error::at(argument.span, "expected a register or a number")),
        }
    }

    /// An operand that must be known now.
    pub fn constant(&mut self, index: usize) -> Result<u64, Error> {
        match self.value(index, Type::U64)? {
            Operand::Constant(value) => Ok(value),
            Operand::Register(_) => Err(Error::at(self.arguments[index].span, "expected a number")),
        }
    }

    /// The register to write; `None` for `_`.
    pub fn target(&mut self, argument: &Argument<'a>, ty: Type) -> Result<Option<Register>, Error> {
        let register = match &argument.form {
            Form::Sink => return Ok(None),
            Form::Vector(only) if only.len() == 1 => return self.target(&only[0], ty),
            Form::Name(name, 0) => self.symbol(*name, Role::Destination(ty))?.operand().register(),
            _ => None,
        };
        register.map(Some).ok_or_else(|| Error::at(argument.span, "expected a register to write"))
    }

    pub fn destination(&mut self, argument: &Argument<'a>, ty: Type) -> Result<Register, Error> {
        Ok(self.target(argument, ty)?.unwrap_or_else(|| self.names.temporary()))
    }

    /// `d` or `d|p`, as the first operand.
    pub fn pair(&mut self, ty: Type) -> Result<[Option<Register>; 2], Error> {
        match &self.arguments[0].form {
            Form::Pair(pair) => Ok([self.target(&pair[0], ty)?, self.target(&pair[1], Type::U32)?]),
            _ => Ok([self.target(&self.arguments[0], ty)?, None]),
        }
    }

    /// An address, and the type of the variable that it names, if it names one.
    pub fn address(
        &mut self,
        index: usize,
        space: Option<Space>,
    ) -> Result<(Address, Option<Type>), Error> {
        let argument = &self.arguments[index];
        let wrong = || Error::at(argument.span, "expected an address, such as `[x]`");
        let form = match &argument.form {
            Form::Address(inner) => &inner.form,
            bare @ Form::Name(..) if self.in_litmus() => bare,
            _ => return Err(wrong()),
        };
        match *form {
            Form::Number(number) => {
                Ok((Address::constant(number.integer().ok_or_else(wrong)?), None))
            }
            Form::Name(name, offset) => match self.symbol(name, Role::Address)? {
                Symbol::Variable { space: own, .. } if space.is_some_and(|space| space != own) => {
                    Err(name.error(format!("`{}` is in another state space", name.text)))
                }
                Symbol::Variable { address, element, .. } => {
                    Ok((Address::constant(address.wrapping_add_signed(offset)), Some(element)))
                }
                symbol => Ok((Address { base: symbol.operand(), offset }, None)),
            },
            _ => Err(wrong()),
        }
    }

    pub fn compute_into(
        &mut self,
        destination: Register,
        function: Function,
        ty: Type,
        from: &[Operand],
    ) {
        self.emit(Op::compute(destination, function, ty, from));
    }

    /// Computes into a register of its own.
    pub fn compute(&mut self, function: Function, ty: Type, operands: &[Operand]) -> Operand {
        let destination = self.names.temporary();
        self.compute_into(destination, function, ty, operands);
        Operand::Register(destination)
    }

    /// Computes into the first operand.
    pub fn assign(&mut self, function: Function, ty: Type, from: &[Operand]) -> Result<(), Error> {
        let destination = self.destination(&self.arguments[0], function.result_type(ty))?;
        self.compute_into(destination, function, ty, from);
        Ok(())
    }

    pub fn negate(&mut self, predicate: Operand) -> Operand {
        self.compute(Function::Compare(Compare::Eq), Type::U32, &[predicate, ZERO])
    }
}

impl Symbol {
    pub fn operand(self) -> Operand {
        match self {
            Symbol::Register(register) | Symbol::Predicate(register) => Operand::Register(register),
            Symbol::Constant(value) | Symbol::Variable { address: value, .. } => {
                Operand::Constant(value)
            }
        }
    }
}
