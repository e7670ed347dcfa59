//! Calls: direct ones, indirect ones, and those to the CUDA runtime.

use itertools::Itertools;

use super::inline::{Activation, Inliner};
use super::symbol::function_name;
use super::text::Routine;
use crate::program::{
    Access, Address, Body, Compare, Error, Function, Memory, Op, Operand, Test, Type,
};
use crate::syntax::ptx::assembler::Assembler;
use crate::syntax::ptx::item::{Declaration, Storage};
use crate::syntax::ptx::statement::{Argument, Form, Statement};
use crate::syntax::ptx::{Names, Symbol};

/// Where a harness leaves the kernel, the grid, the block and the shared bytes of its launch,
/// 16 bytes apart.
pub const LAUNCH_RECORD: u64 = Memory::LOCAL_BASE;
/// Where it leaves the arguments.
pub const LAUNCH_ARGUMENTS: u64 = LAUNCH_RECORD + 256;

/// What a call passes: the address of a `.param` variable, or a value.
struct Passed {
    results: Vec<Operand>,
    arguments: Vec<Operand>,
}

pub(super) fn assemble<'a>(
    inliner: &mut Inliner<'_, 'a>,
    assembler: &mut Assembler<'a>,
    call: &Statement<'a>,
) -> Result<(), Error> {
    let mut operands = |argument: Option<&Argument<'a>>| match argument.map(|list| &list.form) {
        Some(Form::List(list)) => {
            list.iter().map(|item| operand(inliner, assembler, item)).try_collect()
        }
        _ => Ok::<Vec<_>, Error>(Vec::new()),
    };
    let returns = matches!(call.arguments.first(), Some(Argument { form: Form::List(_), .. }));
    let passed = Passed {
        results: operands(call.arguments.first())?,
        arguments: operands(call.arguments.get(usize::from(returns) + 1))?,
    };
    let Some(Argument { form: Form::Name(name, 0), .. }) = call.arguments.get(usize::from(returns))
    else {
        return Err(Error::at(call.span, "expected the function to call"));
    };
    let module = inliner.module;
    if let Some(pointer) = assembler.declared(inliner, name.text) {
        indirect(inliner, assembler, pointer.operand(), &passed)
    } else if name.text.starts_with("_ZN4cuda3std") && name.text.contains("_thread_sleep_for") {
        // libcu++ asserts that the time fits in 32 bits, which would make every back-off matter.
        assembler.emit(Op::Sleep { nanoseconds: Operand::Constant(0) });
        Ok(())
    } else if let Some(callee) = module.functions.get(name.text) {
        if !passed.suits(callee) {
            return Err(
                name.error(format!("the call does not match the parameters of `{}`", name.text))
            );
        }
        direct(inliner, assembler, callee, &passed)
    } else {
        runtime(inliner, assembler, name.text, &passed);
        Ok(())
    }
}

fn operand<'a>(
    inliner: &mut Inliner<'_, 'a>,
    assembler: &mut Assembler<'a>,
    argument: &Argument<'a>,
) -> Result<Operand, Error> {
    let found = match argument.form {
        Form::Number(number) => Some(Operand::Constant(number.bits(Type::U64))),
        Form::Name(name, 0) => assembler.declared(inliner, name.text).map(Symbol::operand),
        _ => None,
    };
    found.ok_or_else(|| Error::at(argument.span, "expected a parameter, a register or a number"))
}

impl Passed {
    fn suits(&self, callee: &Routine) -> bool {
        let counts = (callee.results.len(), callee.parameters.len());
        !callee.is_kernel && counts == (self.results.len(), self.arguments.len())
    }
}

fn direct<'a>(
    inliner: &mut Inliner<'_, 'a>,
    assembler: &mut Assembler<'a>,
    callee: &Routine<'a>,
    passed: &Passed,
) -> Result<(), Error> {
    let name = callee.name.text;
    if inliner.stack.iter().any(|call| call.name == name) {
        assembler.emit(Op::Unsupported(format!("recursive call to {}", function_name(name))));
        return Ok(());
    }
    // A `.param` is the caller's own variable; a `.reg` is copied in or out.
    let mut bind = |formal: &Declaration<'a>, actual: Operand| match (formal.storage, actual) {
        (Storage::Parameter, Operand::Register(base)) => (formal.name.text, base),
        _ => (formal.name.text, inliner.temporary()),
    };
    let inputs = callee
        .parameters
        .iter()
        .zip(&passed.arguments)
        .map(|(f, &a)| (bind(f, a), a))
        .collect_vec();
    let outputs =
        callee.results.iter().zip(&passed.results).map(|(f, &a)| (bind(f, a), a)).collect_vec();
    let copy = |assembler: &mut Assembler, to: Option<_>, from: Operand| {
        if let Some(to) = to.filter(|&to| Operand::Register(to) != from) {
            assembler.emit(Op::compute(to, Function::Move, Type::U64, &[from]));
        }
    };
    inputs.iter().for_each(|&((_, formal), actual)| copy(assembler, Some(formal), actual));
    let scope =
        inputs.iter().chain(&outputs).map(|&((name, formal), _)| (name, Symbol::Register(formal)));

    let (here, newest) = (assembler.here, inliner.newest);
    inliner.stack.push(Activation { name, caller: Some(here), ..Activation::default() });
    assembler.function(inliner, scope.collect(), callee.items()?)?;
    inliner.stack.pop();
    (assembler.here, inliner.newest) = (here, newest);
    for &((_, formal), actual) in &outputs {
        copy(assembler, actual.register(), Operand::Register(formal));
    }
    Ok(())
}

/// Compares the pointer with each function whose address is taken.
fn indirect<'a>(
    inliner: &mut Inliner<'_, 'a>,
    assembler: &mut Assembler<'a>,
    pointer: Operand,
    passed: &Passed,
) -> Result<(), Error> {
    let (module, names) = (inliner.module, inliner.linker.functions.clone());
    inliner.choices.get_or_insert(names.len());
    let end = assembler.label();
    for callee in names.iter().filter_map(|name| module.functions.get(&**name)) {
        if passed.suits(callee) {
            let right = Operand::Constant(inliner.linker.function_address(callee.name.text));
            let other = assembler.label();
            assembler.branch(
                Some(Test { compare: Compare::Ne, ty: Type::U64, left: pointer, right }),
                other,
            );
            direct(inliner, assembler, callee, passed)?;
            assembler.branch(None, end);
            assembler.place(other);
        }
    }
    assembler.emit(Op::Unsupported("indirect call to an unknown function".into()));
    assembler.place(end);
    Ok(())
}

fn runtime<'a>(
    inliner: &mut Inliner<'_, 'a>,
    assembler: &mut Assembler<'a>,
    name: &str,
    passed: &Passed,
) {
    let launches = inliner.start.is_harness;
    let mut load = |assembler: &mut Assembler, base, offset, ty| {
        let destination = inliner.temporary();
        assembler.emit(Op::Load {
            destination,
            address: Address { base, offset },
            access: Access::weak(ty),
        });
        Operand::Register(destination)
    };
    let store = |address, value, ty| Op::Store { address, value, access: Access::weak(ty) };
    let (result, ty) = match (name, &passed.arguments[..]) {
        ("__assertfail", &[message, ..]) => {
            let condition = load(assembler, message, 0, Type::U64);
            return assembler.emit(Op::Assert { condition, message: String::new() });
        }
        ("vprintf", _) => (0, Type::U32),
        (_, arguments) if launches && name.ends_with("GetParameterBufferV2") => {
            for ((&base, words), field) in arguments.iter().zip([2, 3, 3, 1]).zip(0..) {
                for offset in (0..words).map(|word| 4 * word) {
                    let value = load(assembler, base, offset, Type::U32);
                    let address = Address::constant(LAUNCH_RECORD + 16 * field + offset as u64);
                    assembler.emit(store(address, value, Type::U32));
                }
            }
            (LAUNCH_ARGUMENTS, Type::U64)
        }
        _ if launches && name.contains("LaunchDeviceV2") => (0, Type::U32),
        _ => return assembler.emit(Op::Unsupported(format!("call to {}", function_name(name)))),
    };
    for &base in &passed.results {
        assembler.emit(store(Address { base, offset: 0 }, Operand::Constant(result), ty));
    }
}

/// A call of `__assertfail` leaves an assertion with no message, on the address of its text.
/// That address is known only after the clean-up.
pub fn word_assertions(body: &mut Body, memory: &Memory) {
    for instruction in &mut body.code {
        if let Op::Assert { condition, message } = &mut instruction.op
            && message.is_empty()
        {
            let text = match std::mem::replace(condition, Operand::Constant(0)) {
                Operand::Constant(address) => memory.nearest(address),
                Operand::Register(_) => None,
            };
            let bytes =
                text.and_then(|(id, offset)| memory.variable(id).initial.get(offset as usize..));
            let bytes = bytes.and_then(|bytes| bytes.split(|&byte| byte == 0).next());
            *message = String::from_utf8_lossy(bytes.unwrap_or(b"assertion")).into();
        }
    }
}
