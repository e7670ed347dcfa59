//! Scalar types. Every value is carried in a `u64`.

/// How the low bits of a value are read.
///
/// A result is stored [extended](Type::extend) by its type, and an instruction looks only at as
/// many bits of an operand as its own type has. A predicate is a `U32` that is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Type {
    /// The unsigned type of 1, 2, 4 or 8 bytes.
    pub fn unsigned(bytes: u32) -> Type {
        match bytes {
            1 => Type::U8,
            2 => Type::U16,
            4 => Type::U32,
            _ => Type::U64,
        }
    }

    /// `S32` for `U32` and `S64` for `U64`; any other type as it is.
    pub fn signed(self) -> Type {
        match self {
            Type::U32 => Type::S32,
            Type::U64 => Type::S64,
            other => other,
        }
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        match self {
            Type::U8 | Type::S8 => 1,
            Type::U16 | Type::S16 | Type::F16 | Type::Bf16 => 2,
            Type::U32 | Type::S32 | Type::F32 => 4,
            Type::U64 | Type::S64 | Type::F64 => 8,
        }
    }

    #[inline]
    pub fn bits(self) -> u32 {
        self.bytes() * 8
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Type::S8 | Type::S16 | Type::S32 | Type::S64)
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::Bf16 | Type::F32 | Type::F64)
    }

    /// The low bits of `raw`, sign-extended for a signed type and zero-extended otherwise.
    #[inline]
    pub fn extend(self, raw: u64) -> u64 {
        let spare = 64 - self.bits();
        if self.is_signed() {
            ((raw << spare) as i64 >> spare) as u64
        } else {
            raw << spare >> spare
        }
    }

    /// The number that `raw` stands for.
    #[inline]
    pub fn to_float(self, raw: u64) -> f64 {
        match self {
            Type::F16 => half::f16::from_bits(raw as u16).to_f64(),
            Type::Bf16 => half::bf16::from_bits(raw as u16).to_f64(),
            Type::F32 => f64::from(f32::from_bits(raw as u32)),
            Type::F64 => f64::from_bits(raw),
            _ if self.is_signed() => self.extend(raw) as i64 as f64,
            _ => self.extend(raw) as f64,
        }
    }

    /// The bits of `number`: rounded to nearest for a float, cut and clamped for an integer.
    #[inline]
    pub fn from_float(self, number: f64) -> u64 {
        match self {
            Type::F16 => half::f16::from_f64(number).to_bits().into(),
            Type::Bf16 => half::bf16::from_f64(number).to_bits().into(),
            Type::F32 => (number as f32).to_bits().into(),
            Type::F64 => number.to_bits(),
            _ if self.is_signed() => {
                let most = i64::MAX >> (64 - self.bits());
                (number as i64).clamp(!most, most) as u64
            }
            _ => (number as u64).min(self.extend(u64::MAX)),
        }
    }

    /// The value as a person would write it.
    pub fn show(self, raw: u64) -> String {
        match self {
            Type::F64 => format!("{:?}", f64::from_bits(raw)),
            _ if self.is_float() => format!("{:?}", self.to_float(raw) as f32),
            _ if self.is_signed() => (self.extend(raw) as i64).to_string(),
            _ => self.extend(raw).to_string(),
        }
    }
}
