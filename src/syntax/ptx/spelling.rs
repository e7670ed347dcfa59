//! The names of qualifiers, for the decoder and the printer alike. The first name of a value is
//! the one that is printed.

use crate::program::{
    AtomicOp, Compare, Function, Intrinsic, Order, Proxy, Reduction, Rounding, Scope, Shuffle,
    Space, Special, Type, Vote,
};

pub type Table<T> = &'static [(&'static str, T)];

pub fn find<T: Copy>(table: Table<T>, name: &str) -> Option<T> {
    table.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

pub fn name<T: PartialEq>(table: Table<T>, value: T) -> Option<&'static str> {
    table.iter().find(|entry| entry.1 == value).map(|entry| entry.0)
}

pub const TYPES: Table<Type> = &[
    ("u32", Type::U32),
    ("u64", Type::U64),
    ("s32", Type::S32),
    ("s64", Type::S64),
    ("b32", Type::U32),
    ("b64", Type::U64),
    ("f32", Type::F32),
    ("f64", Type::F64),
    ("u8", Type::U8),
    ("u16", Type::U16),
    ("s8", Type::S8),
    ("s16", Type::S16),
    ("b8", Type::U8),
    ("b16", Type::U16),
    ("f16", Type::F16),
    ("bf16", Type::Bf16),
];

/// Two halves in 32 bits.
pub const PACKED_TYPES: Table<Type> =
    &[("f16x2", Type::F16), ("bf16x2", Type::Bf16), ("u16x2", Type::U16), ("s16x2", Type::S16)];

pub const VECTORS: Table<usize> = &[("v2", 2), ("v4", 4), ("v8", 8)];

pub const SCOPES: Table<Scope> =
    &[("cta", Scope::Cta), ("cluster", Scope::Cluster), ("gpu", Scope::Gpu), ("sys", Scope::Sys)];

pub const ORDERS: Table<Order> = &[
    ("weak", Order::Weak),
    ("volatile", Order::Volatile),
    ("relaxed", Order::Relaxed),
    ("acquire", Order::Acquire),
    ("release", Order::Release),
    ("acq_rel", Order::AcqRel),
    ("sc", Order::Sc),
];

pub const SPACES: Table<Space> = &[
    ("global", Space::Global),
    ("shared::cta", Space::Shared),
    ("shared", Space::Shared),
    ("shared::cluster", Space::Shared),
    ("local", Space::Local),
    ("const", Space::Global),
];

pub const PARAMETER_SPACES: Table<()> = &[("param", ()), ("param::entry", ()), ("param::func", ())];

pub const PROXIES: Table<Proxy> = &[
    ("alias", Proxy::Generic),
    ("async", Proxy::Async),
    ("texture", Proxy::Texture),
    ("surface", Proxy::Surface),
    ("constant", Proxy::Constant),
];

/// Opcodes of litmus tests, which name a proxy.
pub const LOADS: Table<Proxy> = &[
    ("ld", Proxy::Generic),
    ("tld", Proxy::Texture),
    ("suld", Proxy::Surface),
    ("cold", Proxy::Constant),
];
pub const STORES: Table<Proxy> = &[("st", Proxy::Generic), ("sust", Proxy::Surface)];
pub const ATOMS: Table<Proxy> = &[("atom", Proxy::Generic), ("suatom", Proxy::Surface)];
pub const REDS: Table<Proxy> = &[("red", Proxy::Generic), ("sured", Proxy::Surface)];

pub const COMPARES: Table<Compare> = &[
    ("eq", Compare::Eq),
    ("ne", Compare::Ne),
    ("lt", Compare::Lt),
    ("le", Compare::Le),
    ("gt", Compare::Gt),
    ("ge", Compare::Ge),
    ("lo", Compare::Lt),
    ("ls", Compare::Le),
    ("hi", Compare::Gt),
    ("hs", Compare::Ge),
];

pub const ATOMIC_OPS: Table<AtomicOp> = &[
    ("add", AtomicOp::Apply(Function::Add)),
    ("and", AtomicOp::Apply(Function::And)),
    ("or", AtomicOp::Apply(Function::Or)),
    ("xor", AtomicOp::Apply(Function::Xor)),
    ("min", AtomicOp::Apply(Function::Min)),
    ("max", AtomicOp::Apply(Function::Max)),
    ("exch", AtomicOp::Exchange),
    ("cas", AtomicOp::CompareAndSwap),
    ("inc", AtomicOp::Increment),
    ("dec", AtomicOp::Decrement),
];

/// Atomics that litmus tests have and PTX lacks.
pub const LITMUS_ATOMIC_OPS: Table<AtomicOp> = &[
    ("sub", AtomicOp::Apply(Function::Sub)),
    ("mul", AtomicOp::Apply(Function::Mul)),
    ("div", AtomicOp::Apply(Function::Div)),
];

/// Opcodes that are one function of their operands, and how many operands each takes.
pub const FUNCTIONS: Table<(Function, usize)> = &[
    ("add", (Function::Add, 2)),
    ("sub", (Function::Sub, 2)),
    ("mul", (Function::Mul, 2)),
    ("div", (Function::Div, 2)),
    ("rem", (Function::Rem, 2)),
    ("min", (Function::Min, 2)),
    ("max", (Function::Max, 2)),
    ("neg", (Function::Neg, 1)),
    ("and", (Function::And, 2)),
    ("or", (Function::Or, 2)),
    ("xor", (Function::Xor, 2)),
    ("not", (Function::Not, 1)),
    ("shl", (Function::Shl, 2)),
    ("shr", (Function::Shr, 2)),
    ("selp", (Function::Select, 3)),
    ("mad", (Function::MulAdd, 3)),
    ("fma", (Function::MulAdd, 3)),
    ("abs", (Function::Intrinsic(Intrinsic::Abs), 1)),
    ("popc", (Function::Intrinsic(Intrinsic::CountOnes), 1)),
    ("clz", (Function::Intrinsic(Intrinsic::LeadingZeros), 1)),
    ("bfind", (Function::Intrinsic(Intrinsic::HighestBit), 1)),
    ("fns", (Function::Intrinsic(Intrinsic::NthBit), 3)),
    ("brev", (Function::Intrinsic(Intrinsic::ReverseBits), 1)),
    ("bfe", (Function::Intrinsic(Intrinsic::ExtractBits), 3)),
    ("prmt", (Function::Intrinsic(Intrinsic::PermuteBytes), 3)),
    ("copysign", (Function::Intrinsic(Intrinsic::CopySign), 2)),
    ("sqrt", (Function::Intrinsic(Intrinsic::Sqrt), 1)),
    ("rsqrt", (Function::Intrinsic(Intrinsic::Rsqrt), 1)),
    ("sin", (Function::Intrinsic(Intrinsic::Sin), 1)),
    ("cos", (Function::Intrinsic(Intrinsic::Cos), 1)),
    ("lg2", (Function::Intrinsic(Intrinsic::Log2), 1)),
    ("ex2", (Function::Intrinsic(Intrinsic::Exp2), 1)),
    ("tanh", (Function::Intrinsic(Intrinsic::Tanh), 1)),
    ("mapa", (Function::Intrinsic(Intrinsic::MapToRank), 2)),
];

pub const ROUNDINGS: Table<Rounding> = &[
    ("rn", Rounding::Nearest),
    ("rz", Rounding::Zero),
    ("rm", Rounding::Down),
    ("rp", Rounding::Up),
];

pub const INTEGER_ROUNDINGS: Table<Rounding> = &[
    ("rni", Rounding::Nearest),
    ("rzi", Rounding::Zero),
    ("rmi", Rounding::Down),
    ("rpi", Rounding::Up),
];

pub const REDUCTIONS: Table<Reduction> =
    &[("popc", Reduction::Count), ("and", Reduction::All), ("or", Reduction::Any)];

pub const SHUFFLES: Table<Shuffle> = &[
    ("up", Shuffle::Up),
    ("down", Shuffle::Down),
    ("bfly", Shuffle::Butterfly),
    ("idx", Shuffle::Index),
];

pub const VOTES: Table<Vote> =
    &[("all", Vote::All), ("any", Vote::Any), ("uni", Vote::Uniform), ("ballot", Vote::Ballot)];

pub const AXES: Table<u8> = &[("x", 0), ("y", 1), ("z", 2)];

pub const SPECIALS_BY_AXIS: Table<fn(u8) -> Special> = &[
    ("%tid", Special::ThreadIndex),
    ("%ntid", Special::BlockSize),
    ("%ctaid", Special::BlockIndex),
    ("%nctaid", Special::GridSize),
    ("%cluster_nctaid", Special::ClusterSize),
];

pub const SPECIALS: Table<Special> = &[
    ("%cluster_ctarank", Special::ClusterRank),
    ("%laneid", Special::Lane),
    ("%warpid", Special::Warp),
    ("%dynamic_smem_size", Special::DynamicSharedBytes),
    ("%clock64", Special::Clock),
    ("%globaltimer", Special::Clock),
];

/// Whether many instructions take this qualifier, so that it is surely no slip.
pub fn is_common(qualifier: &str) -> bool {
    find(TYPES, qualifier).is_some()
        || find(SCOPES, qualifier).is_some()
        || find(ORDERS, qualifier).is_some()
        || find(SPACES, qualifier).is_some()
        || find(ATOMIC_OPS, qualifier).is_some()
        || matches!(qualifier, "sync" | "aligned" | "pred")
}

/// Whether `%name` may be a special register.
pub fn is_special(name: &str) -> bool {
    ["clock", "cluster_", "dynamic_smem", "globaltimer", "is_explicit", "laneid", "lanemask_"]
        .iter()
        .any(|stem| name.starts_with(stem))
        || name.ends_with("warpid")
}
