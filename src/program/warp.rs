//! What the warp-wide instructions compute.

use super::{Function, Type, WARP_SIZE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WarpOp {
    Sync,
    /// Moves all 64 bits of the value, so any scalar takes one shuffle.
    Shuffle(Shuffle),
    Vote(Vote),
    MatchAny(Type),
    MatchAll(Type),
    Reduce(Function, Type),
}

/// The operands of one lane, or `None` for a lane that takes no part.
pub type Lane = Option<[u64; 3]>;

impl WarpOp {
    /// The result and the predicate for `lane`, which must take part.
    ///
    /// A shuffle from a lane that takes no part is undefined; here it gives the lane's own value.
    pub fn apply(self, lanes: &[Lane; WARP_SIZE], lane: usize) -> (u64, bool) {
        let [own, b, c] = lanes[lane].unwrap_or_default();
        let mask_of = |test: &dyn Fn(u64) -> bool| -> u64 {
            let bit =
                |(i, other): (usize, &Lane)| u64::from(other.is_some_and(|o| test(o[0]))) << i;
            lanes.iter().enumerate().map(bit).sum()
        };
        match self {
            WarpOp::Sync => (0, true),
            WarpOp::Shuffle(shuffle) => match shuffle.source(lane, b, c) {
                Some(source) => (lanes[source].map_or(own, |other| other[0]), true),
                None => (own, false),
            },
            WarpOp::Vote(vote) => {
                let (ayes, all) = (mask_of(&|value| value as u32 != 0), mask_of(&|_| true));
                let result = match vote {
                    Vote::All => (ayes == all).into(),
                    Vote::Any => (ayes != 0).into(),
                    Vote::Uniform => (ayes == all || ayes == 0).into(),
                    Vote::Ballot => ayes,
                };
                (result, true)
            }
            WarpOp::MatchAny(ty) => (mask_of(&|value| ty.extend(value) == ty.extend(own)), true),
            WarpOp::MatchAll(ty) => match mask_of(&|value| ty.extend(value) != ty.extend(own)) {
                0 => (mask_of(&|_| true), true),
                _ => (0, false),
            },
            WarpOp::Reduce(function, ty) => {
                let values = lanes.iter().flatten().map(|other| ty.extend(other[0]));
                let total = values.reduce(|a, b| function.apply(ty, [a, b, 0]));
                (total.unwrap_or(own), true)
            }
        }
    }
}

impl Shuffle {
    /// The lane to read, if it is in range. `c` packs the segment mask and the clamp as in PTX.
    pub fn source(self, lane: usize, b: u64, c: u64) -> Option<usize> {
        let (lane, b) = (lane as i32, (b & 31) as i32);
        let (clamp, segment) = ((c & 31) as i32, (c >> 8 & 31) as i32);
        let edge = lane & segment | clamp & !segment;
        let source = match self {
            Shuffle::Up => lane - b,
            Shuffle::Down => lane + b,
            Shuffle::Butterfly => lane ^ b,
            Shuffle::Index => lane & segment | b & !segment,
        };
        let in_range = if self == Shuffle::Up { source >= edge } else { source <= edge };
        in_range.then_some(source as usize)
    }
}
