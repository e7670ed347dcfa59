//! From the words of a kernel to its instructions.

use super::banks::Banks;
use super::control::Context;
use super::operands::Decoder;
use super::terms::{Name, Terms};
use super::word::Word;
use crate::program::{MachineInstruction, Op, Pipe, Steering};

/// An instruction that is not understood: its index and its opcode.
pub struct Unknown(pub usize, pub u64);

/// The instructions, and how many registers they use.
pub fn decode(text: &[u8], banks: &Banks) -> Result<(Vec<MachineInstruction>, u32), Unknown> {
    let (mut terms, mut instructions) = (Terms::default(), Vec::new());
    let mut context = Context { end: text.len() as i64, ..Context::default() };
    for (index, &bytes) in text.as_chunks().0.iter().enumerate() {
        let word = Word::new(bytes);
        context.next += MachineInstruction::BYTES as i64;
        let instruction = MachineInstruction {
            control: word.control(),
            is_collective: context.collective.is_some(),
            ..<_>::default()
        };
        let decoder =
            Decoder { word: &word, terms: &mut terms, banks, instruction, is_uniform: false };
        let decoded = decoder.decode(&mut context).filter(|_| word.is_all_read());
        instructions.push(decoded.ok_or(Unknown(index, word.field(0..12)))?);
        terms.end_instruction();
    }
    Ok((instructions, terms.registers.len() as u32))
}

impl Decoder<'_> {
    fn decode(mut self, context: &mut Context) -> Option<MachineInstruction> {
        self.word.form();
        let (opcode, is_uniform) = match self.word.opcode() {
            opcode @ (0x082..0x0a8) => (opcode - 0x80, true),
            0x0b9 | 0x0bb => (0x182, true),
            0x0bd => (0x100, true),
            0x0be => (0x101, true),
            0x0bf => (0x109, true),
            0x1c3 => (0x119, true),
            opcode => (opcode, matches!(opcode, 0x1b2 | 0x1ba)),
        };
        self.is_uniform = is_uniform;
        if is_uniform {
            self.word.ignore(91..92);
        }
        // A uniform vote is of the lanes, and guarded as they are.
        let guard = match opcode {
            0x006 => Name::Predicate(self.word.field(12..15) as u8),
            _ => self.predicate_name(12),
        };
        self.guard(guard, 15);
        let mask = context.collective.unwrap_or(MachineInstruction::ACTIVE);
        let pipe = match opcode {
            0x005 | 0x119 => self.read_special(opcode == 0x005),
            0x006 | 0x02f | 0x0ca | 0x189 | 0x1a1 | 0x1c4 => self.across_lanes(opcode, mask),
            // `griddepcontrol`. Launches never overlap here.
            0x02d | 0x02e => Some(Pipe::Control),
            0x1a7 | 0x1ae..=0x1ba => self.asynchronous(opcode),
            0x118..0x180 | 0x18f | 0x192 | 0x1ab | 0x1c6 | 0x1c7 => self.control(opcode, context),
            0x180.. => self.memory(opcode),
            _ => self.integer(opcode).or_else(|| self.floating(opcode)),
        }?;
        let mut instruction = self.instruction;
        instruction.pipe = match pipe {
            Pipe::Special if is_uniform => Pipe::UniformSpecial,
            Pipe::Constant | Pipe::Memory => pipe,
            _ if is_uniform => Pipe::Uniform,
            _ => pipe,
        };
        let rest = self.terms.take([]);
        if instruction.effects.is_empty() && instruction.steering == Steering::None {
            &mut instruction.before
        } else {
            &mut instruction.after
        }
        .extend(rest);
        let control = instruction.control;
        for scoreboard in control.until_written.into_iter().chain(control.until_read) {
            if let [Op::CommitGroup { bulk }] = instruction.effects[..] {
                context.groups[usize::from(scoreboard)] = Some(bulk);
            }
        }
        Some(instruction)
    }
}

#[cfg(test)]
mod tests {
    use super::super::banks::Setting;
    use super::*;
    use crate::program::{Control, Function, Launch, Operand, Register, Type};

    /// `IADD3 R3, R3, 0x8, RZ`, which stalls for 5 cycles and waits for scoreboard 1.
    const ADD: u128 = 0x002f_ca00_07ff_e0ff_0000_0008_0303_7810;

    fn banks() -> Banks {
        let shape = [1; 3];
        let launch = Launch {
            kernel: String::new(),
            grid: shape,
            block: shape,
            cluster: shape,
            dynamic_shared_bytes: 0,
        };
        Banks::new(&launch, &Setting { shared: 0, local_bytes: 0, workspace: 0 })
    }

    fn decode_one(word: u128) -> Option<MachineInstruction> {
        decode(&word.to_le_bytes(), &banks()).ok()?.0.pop()
    }

    #[test]
    fn a_simple_instruction_is_one_operation() {
        let decoded = decode_one(ADD).unwrap();
        let from = [Operand::Register(Register(0)), Operand::Constant(8)];
        assert_eq!(decoded.before, [Op::compute(Register(0), Function::Add, Type::U32, &from)]);
        assert_eq!(decoded.control, Control { stall: 5, awaits: 0b10, ..Control::default() });
    }

    #[test]
    fn a_uniform_register_saves_the_uniform_predicates() {
        // `UISETP.GE.AND UP0, UPT, UR38, UR5, UPT` and `UP2UR UR43, UPR, URZ, 0x1`.
        let words =
            [0x000f_c800_0bf0_6270_0000_0005_2600_728c, 0x000f_e200_0800_0000_0000_0001_3f2b_7883];
        let (decoded, _) = decode(&words.map(u128::to_le_bytes).concat(), &banks()).ok().unwrap();
        let mut saved = Vec::new();
        decoded[1].before.iter().for_each(|op| op.for_each_input(|input| saved.push(input)));
        assert_eq!(saved, decoded[0].before.last().unwrap().outputs().collect::<Vec<_>>());
    }

    #[test]
    fn an_unknown_modifier_is_not_taken_for_its_default() {
        assert_eq!(decode_one(ADD | 1 << 100), None);
    }

    #[test]
    fn no_word_causes_a_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = || random.u128(..) & (random.u128(..) & random.u128(..) | 0xffff_ffff);
        assert!((0..200_000).filter_map(|_| decode_one(word())).count() > 10);
    }
}
