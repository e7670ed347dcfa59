//! What the less common arithmetic of PTX computes (ISA 9.7.1 to 9.7.9).

use super::{Memory, Space, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

/// A pure function of `a`, `b` and `c`. The instruction's type is that of `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    MulHigh,
    /// The whole product of two values of up to 32 bits.
    MulWide,
    Abs,
    CountOnes,
    LeadingZeros,
    /// `bfind`: the position of the highest bit that is not a sign bit, or all ones.
    HighestBit,
    /// `fns`: the position of the `c`th set bit of `a`, counting up or down from bit `b`, or all ones.
    NthBit,
    ReverseBits,
    /// `bfe`: `c` bits of `a`, from bit `b`.
    ExtractBits,
    /// `prmt`: four of the eight bytes of `b:a`, chosen by `c`.
    PermuteBytes,
    /// `lop3` with this truth table.
    Logic(u8),
    /// `b` with the sign of `a`.
    CopySign,
    Sqrt,
    Rsqrt,
    Sin,
    Cos,
    Log2,
    Exp2,
    Tanh,
    /// A whole number, still as a float.
    Round(Rounding),
    /// The `F64` in `a` as the instruction's float type.
    Narrow(Rounding),
    /// `mapa`: the shared address `a` in the CTA of rank `b`.
    MapToRank,
    /// `getctarank`: the rank that the shared address `a` names, or else `b`.
    RankOf,
    /// `isspacep`.
    InSpace(Space),
}

impl Intrinsic {
    pub(super) fn result_type(self, ty: Type) -> Type {
        match (self, ty) {
            (Intrinsic::MulWide, Type::S16) => Type::S32,
            (Intrinsic::MulWide, Type::U16) => Type::U32,
            (Intrinsic::MulWide, _) if ty.is_signed() => Type::S64,
            (Intrinsic::MulWide, _) => Type::U64,
            (Intrinsic::CountOnes | Intrinsic::LeadingZeros | Intrinsic::HighestBit, _)
            | (Intrinsic::PermuteBytes | Intrinsic::InSpace(_), _) => Type::U32,
            _ => ty,
        }
    }

    #[inline]
    pub fn apply(self, ty: Type, [a, b, c]: [u64; 3]) -> u64 {
        let bits = ty.bits();
        let unsigned = a & u64::MAX >> (64 - bits);
        let wide = |raw| match ty.is_signed() {
            true => i128::from(ty.extend(raw) as i64),
            false => i128::from(ty.extend(raw)),
        };
        let float = |function: fn(f64) -> f64| ty.from_float(function(ty.to_float(a)));
        match self {
            Intrinsic::MulHigh => ty.extend((wide(a).wrapping_mul(wide(b)) >> bits) as u64),
            Intrinsic::MulWide => ty.extend(a).wrapping_mul(ty.extend(b)),
            Intrinsic::Abs if ty.is_float() => float(f64::abs),
            Intrinsic::Abs => ty.extend(wide(a).unsigned_abs() as u64),
            Intrinsic::CountOnes => unsigned.count_ones().into(),
            Intrinsic::LeadingZeros => (unsigned.leading_zeros() - (64 - bits)).into(),
            Intrinsic::HighestBit => {
                wide(a).max(!wide(a)).checked_ilog2().unwrap_or(u32::MAX).into()
            }
            Intrinsic::NthBit => {
                let (base, offset) = (b as u32 % u32::BITS, c as i32);
                let step = |steps: u32| base.checked_add_signed(steps as i32 * offset.signum());
                let positions = (0..u32::BITS).map_while(step).filter(|&at| at < u32::BITS);
                let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
                positions.filter(|at| a >> at & 1 == 1).nth(skipped).unwrap_or(u32::MAX).into()
            }
            Intrinsic::ReverseBits => ty.extend(unsigned.reverse_bits() >> (64 - bits)),
            Intrinsic::ExtractBits => {
                let field = wide(a) >> (b & 0xff).min(64);
                let spare = 128 - (c & 0xff).min(64) as u32;
                let top = field.checked_shl(spare).unwrap_or(0);
                let spare = spare.min(127);
                if ty.is_signed() { (top >> spare) as u64 } else { (top as u128 >> spare) as u64 }
            }
            Intrinsic::PermuteBytes => {
                let bytes = (b << 32 | a & 0xffff_ffff).to_le_bytes();
                let pick = |i: usize| {
                    let selector = (c >> (4 * i)) as usize;
                    let byte = bytes[selector & 7];
                    if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
                };
                u32::from_le_bytes(std::array::from_fn(pick)).into()
            }
            Intrinsic::Logic(table) => {
                let row = |at: u8| 0u64.wrapping_sub((table >> at & 1).into());
                let choose = |by: u64, clear: u64, set: u64| clear & !by | set & by;
                let half = |at| {
                    choose(b, choose(c, row(at), row(at + 1)), choose(c, row(at + 2), row(at + 3)))
                };
                ty.extend(choose(a, half(0), half(4)))
            }
            Intrinsic::CopySign => ty.from_float(ty.to_float(b).copysign(ty.to_float(a))),
            Intrinsic::Sqrt => float(f64::sqrt),
            Intrinsic::Rsqrt => float(|x| x.sqrt().recip()),
            Intrinsic::Sin => float(f64::sin),
            Intrinsic::Cos => float(f64::cos),
            Intrinsic::Log2 => float(f64::log2),
            Intrinsic::Exp2 => float(f64::exp2),
            Intrinsic::Tanh => float(f64::tanh),
            Intrinsic::Round(Rounding::Nearest) => float(f64::round_ties_even),
            Intrinsic::Round(Rounding::Zero) => float(f64::trunc),
            Intrinsic::Round(Rounding::Down) => float(f64::floor),
            Intrinsic::Round(Rounding::Up) => float(f64::ceil),
            Intrinsic::Narrow(rounding) => rounding.narrow(ty, f64::from_bits(a)),
            Intrinsic::MapToRank => Memory::in_cta_of_rank(a, b),
            Intrinsic::RankOf => Memory::rank_of(a).map_or(b, u64::from),
            Intrinsic::InSpace(space) => (Memory::space_of(a) == space).into(),
        }
    }
}

impl Rounding {
    fn narrow(self, ty: Type, exact: f64) -> u64 {
        let nearest = ty.from_float(exact);
        let outwards = match self {
            Rounding::Nearest => return nearest,
            Rounding::Zero => false,
            Rounding::Down => exact < 0.0,
            Rounding::Up => exact > 0.0,
        };
        // Floats of one sign are ordered as their bits are.
        match ty.to_float(nearest).abs().partial_cmp(&exact.abs()) {
            Some(std::cmp::Ordering::Less) if outwards => nearest.wrapping_add(1),
            Some(std::cmp::Ordering::Greater) if !outwards => nearest.wrapping_sub(1),
            _ => nearest,
        }
    }
}
