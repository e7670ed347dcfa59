//! Instructions that look across a warp's lanes, and those that tell a thread where it is.

use super::banks::SHARED_WINDOW;
use super::operands::Decoder;
use super::terms::{Name, ZERO};
use crate::program::Function::*;
use crate::program::Operand::{self, Constant};
use crate::program::{Compare, Op, Pipe, Shuffle, Special, Steering, Type, Vote, WarpOp};

impl Decoder<'_> {
    /// `mask` has the lanes that take part.
    pub fn across_lanes(&mut self, opcode: u64, mask: Operand) -> Option<Pipe> {
        let word = self.word;
        let exchange = |decoder: &mut Self, op, operands: [Operand; 3]| {
            let [destination, predicate] = [(); 2].map(|()| decoder.terms.temporary());
            let outputs = (Some(destination), Some(predicate));
            decoder.effects([Op::Warp {
                op,
                mask,
                operands,
                destination: outputs.0,
                predicate: outputs.1,
            }]);
            [destination, predicate].map(Operand::Register)
        };
        match opcode {
            0x189 => {
                let (form, value) = (word.form(), self.register(24));
                let lane = if matches!(form, 4 | 7) {
                    Constant(word.field(53..58))
                } else {
                    self.register(32)
                };
                let clamp = if matches!(form, 2 | 7) {
                    Constant(word.field(40..53))
                } else {
                    self.register(64)
                };
                let kinds = [Shuffle::Index, Shuffle::Up, Shuffle::Down, Shuffle::Butterfly];
                let op = WarpOp::Shuffle(kinds[word.field(58..60) as usize]);
                let [result, in_range] = exchange(self, op, [value, lane, clamp]);
                self.terms.write(self.destination(), result);
                self.write_predicate(81, in_range);
            }
            0x006 => {
                let holds = self.signed_predicate(Name::Predicate(word.field(87..90) as u8), 87);
                let vote =
                    *[Vote::All, Vote::Any, Vote::Uniform].get(word.field(72..74) as usize)?;
                if vote != Vote::Any && self.destination().is_kept() {
                    return None;
                }
                let kind = if vote == Vote::Any { Vote::Ballot } else { vote };
                let [result, _] = exchange(self, WarpOp::Vote(kind), [holds, ZERO, ZERO]);
                let verdict = self.terms.compare(Compare::Ne, Type::U32, [result, ZERO]);
                self.terms.write(self.destination(), result);
                self.write_predicate(81, verdict);
                return Some(Pipe::Integer);
            }
            0x1a1 => {
                let ty = if word.bit(73) { Type::U64 } else { Type::U32 };
                let op = if word.bit(79) { WarpOp::MatchAny(ty) } else { WarpOp::MatchAll(ty) };
                let value = self.value(self.a(), ty)?;
                let [peers, agree] = exchange(self, op, [value, ZERO, ZERO]);
                self.terms.write(self.destination(), peers);
                self.write_predicate(81, agree);
            }
            0x1c4 => {
                let function = *[And, Or, Xor, Add, Min, Max].get(word.field(78..81) as usize)?;
                let (value, ty) = (self.register(24), self.sign(73));
                let [total, _] = exchange(self, WarpOp::Reduce(function, ty), [value, ZERO, ZERO]);
                self.terms.write_as(self.uniform_name(16), ty, total);
            }
            // `R2UR` takes one lane's value, and tells the lanes that have another.
            0x0ca => {
                let own = self.register(24);
                let earlier =
                    if word.bit(84) { self.terms.read(self.predicate_name(81)) } else { ZERO };
                let chosen = self.of_first_lane(own);
                let differs = self.terms.compare(Compare::Ne, Type::U32, [own, chosen]);
                let differs = self.terms.on_words(Or, &[differs, earlier]);
                self.write_predicate(81, differs);
                return Some(Pipe::Integer);
            }
            0x02f => {
                word.expect(87..91, 7)?;
                let lane = self.terms.special(Special::Lane);
                let leader = self.of_first_lane(lane);
                let leads = self.terms.compare(Compare::Eq, Type::U32, [lane, leader]);
                self.write_predicate(81, leads);
                return Some(Pipe::Integer);
            }
            _ => return None,
        }
        Some(Pipe::Control)
    }

    /// Puts the first lane's value in the uniform destination.
    fn of_first_lane(&mut self, from: Operand) -> Operand {
        let to = self.terms.register(self.uniform_name(16));
        self.instruction.steering = Steering::Spread { from, to };
        self.effects(None);
        Operand::Register(to)
    }

    /// `S2R`, `S2UR` and `CS2R`.
    pub fn read_special(&mut self, is_quick: bool) -> Option<Pipe> {
        let value = match self.word.field(72..80) as u8 {
            0 => self.terms.special(Special::Lane),
            number @ 33..=35 => self.terms.special(Special::ThreadIndex(number - 33)),
            number @ 37..=39 => self.terms.special(Special::BlockIndex(number - 37)),
            47 => Constant(SHARED_WINDOW),
            // The lanes at, below, at or below, above, and at or above this one.
            number @ 56..=60 => {
                let (pattern, is_complement) =
                    [(1, false), (!0, true), (!1, true), (!1, false), (!0, false)]
                        [usize::from(number - 56)];
                let lane = self.terms.special(Special::Lane);
                let lanes = self.terms.on_words(Shl, &[Constant(Type::U32.extend(pattern)), lane]);
                if is_complement { self.terms.on_words(Not, &[lanes]) } else { lanes }
            }
            80 | 82 => self.terms.special(Special::Clock),
            136 => self.terms.special(Special::ClusterRank),
            255 => ZERO,
            _ => return None,
        };
        let ty = match (is_quick, self.word.bit(80)) {
            (true, true) => Type::U64,
            (true, false) => Type::S32,
            _ => Type::U32,
        };
        self.terms.write_as(self.destination(), ty, value);
        Some(if is_quick { Pipe::Integer } else { Pipe::Special })
    }
}
