//! Whether atomic additions of floats give one sum in every order.

use crate::program::Type;

/// The additions to one cell since its last write.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sum {
    /// Every term is a multiple of two to this power.
    pub grain: i8,
    /// Two of them can come in either order.
    pub is_unordered: bool,
}

impl Sum {
    pub const EMPTY: Sum = Sum { grain: i8::MAX, is_unordered: false };
    /// The grain once some order may round.
    const ROUNDED: i8 = i8::MIN;

    pub fn depends_on_order(self) -> bool {
        self.is_unordered && self.grain == Sum::ROUNDED
    }

    /// No part of a sum of one sign is larger than the whole, so none rounds if the whole has room.
    pub fn add(&mut self, ty: Type, terms: [u64; 2]) {
        let [old, term] = terms.map(|bits| ty.to_float(bits));
        let grain = [old, term].into_iter().filter_map(grain_of).fold(self.grain.into(), i32::min);
        let digits = match ty {
            Type::Bf16 => half::bf16::MANTISSA_DIGITS,
            Type::F16 => half::f16::MANTISSA_DIGITS,
            Type::F32 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        };
        let has_one_sign = old >= 0.0 && term >= 0.0 || old <= 0.0 && term <= 0.0;
        let is_exact = has_one_sign && (old + term).abs() < 2f64.powi(grain + digits as i32);
        self.grain = i8::try_from(grain).ok().filter(|_| is_exact).unwrap_or(Sum::ROUNDED);
    }
}

/// The power of two that the lowest set bit of a number stands for.
fn grain_of(number: f64) -> Option<i32> {
    let (bits, fraction) = (number.abs().to_bits(), f64::MANTISSA_DIGITS - 1);
    let exponent = (bits >> fraction) as i32 - (f64::MAX_EXP - 1);
    (bits != 0).then(|| exponent - fraction.saturating_sub(bits.trailing_zeros()) as i32)
}
