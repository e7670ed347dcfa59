//! Numeric literals, as C and PTX write them.

use super::cursor::Token;
use crate::program::{Error, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(u64),
    /// The bits of an `F32` (`1.5f`, `0f3FC00000`) or an `F64`.
    Float(Type, u64),
}

impl Number {
    /// Suffixes are accepted; a caller that cares for them reads the token.
    pub fn parse(token: Token) -> Result<Number, Error> {
        let text = token.text.to_ascii_lowercase();
        let digits = text.trim_end_matches(['u', 'l']);
        let radix = |skip: usize, radix| u64::from_str_radix(&digits[skip..], radix).ok();
        let number = match digits.as_bytes() {
            [b'0', b'x', ..] => radix(2, 16).map(Number::Integer),
            [b'0', b'b', ..] => radix(2, 2).map(Number::Integer),
            [b'0', b'f', rest @ ..] if rest.len() == 8 => {
                radix(2, 16).map(|bits| Number::Float(Type::F32, bits))
            }
            [b'0', b'd', rest @ ..] if rest.len() == 16 => {
                radix(2, 16).map(|bits| Number::Float(Type::F64, bits))
            }
            _ if digits.contains(['.', 'e']) => {
                let ty = if digits.ends_with('f') { Type::F32 } else { Type::F64 };
                let value = digits.strip_suffix('f').unwrap_or(digits).parse().ok();
                value.map(|value| Number::Float(ty, ty.from_float(value)))
            }
            [b'0', _, ..] => radix(1, 8).map(Number::Integer),
            _ => radix(0, 10).map(Number::Integer),
        };
        number.ok_or_else(|| token.error(format!("`{}` is not a 64-bit number", token.text)))
    }

    pub fn negated(self) -> Number {
        match self {
            Number::Integer(value) => Number::Integer(value.wrapping_neg()),
            Number::Float(ty, bits) => Number::Float(ty, bits ^ 1 << (ty.bits() - 1)),
        }
    }

    pub fn integer(self) -> Option<u64> {
        match self {
            Number::Integer(value) => Some(value),
            Number::Float(..) => None,
        }
    }

    /// The bits that stand for this number in an operand of type `ty`.
    pub fn bits(self, ty: Type) -> u64 {
        match self {
            Number::Integer(value) if ty.is_float() => ty.from_float(value as i64 as f64),
            Number::Float(own, bits) if ty.is_float() && ty != own => {
                ty.from_float(own.to_float(bits))
            }
            Number::Float(Type::F64, bits) if ty.bytes() == 4 => {
                Type::F32.from_float(f64::from_bits(bits))
            }
            Number::Integer(bits) | Number::Float(_, bits) => bits,
        }
    }
}
