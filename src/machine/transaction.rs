//! The part of a warp's access that falls in one line, and what it does to the line's bytes.

use super::engine::mix;
use super::memory::{ByteMask, LINE_BYTES, byte_mask, get, put};
use crate::program::{AtomicOp, MbarrierUpdate, Place, Space, Type};

/// One lane's part of a transaction.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub lane: u8,
    pub offset: u8,
    pub ty: Type,
    /// Where in the warp's registers the value that it reads goes.
    pub target: Option<u32>,
    /// What to write, or for a copy the line and the offset that it goes to.
    pub operands: [u64; 2],
}

impl Piece {
    /// The value that it reads, if any, and whether it changed `data`.
    #[inline(always)]
    pub fn apply(
        &self,
        kind: Kind,
        data: &mut [u8],
        at: usize,
        registers: &mut [u64],
    ) -> (u64, bool) {
        let bytes = self.ty.bytes() as usize;
        let old = if kind.reads() { self.ty.extend(get(data, at, bytes)) } else { 0 };
        let new = match kind {
            Kind::Store | Kind::CopyOut => Some(self.operands[0]),
            Kind::Atomic(op) => op.apply(self.ty, old, self.operands),
            _ => None,
        };
        if let Some(target) = self.target {
            registers[target as usize] = old;
        }
        (old, new.is_some_and(|new| put(data, at, bytes, new)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A load that L1 may serve and keep.
    CachedLoad,
    Load,
    Store,
    Atomic(AtomicOp),
    /// An asynchronous copy's read of global memory, and its write.
    CopyIn,
    CopyOut,
    /// What a copy does to an mbarrier when it is done.
    Signal(MbarrierUpdate),
}

impl Kind {
    pub fn reads(self) -> bool {
        !matches!(self, Kind::Store | Kind::CopyOut)
    }

    pub fn writes(self) -> bool {
        !matches!(self, Kind::CachedLoad | Kind::Load | Kind::CopyIn)
    }
}

#[derive(Debug)]
pub(super) struct Transaction {
    pub kind: Kind,
    pub warp: usize,
    /// The step, and the base of its path's registers.
    pub step: u32,
    pub base: u32,
    pub start: Place,
    pub space: Space,
    /// Indices into `Lines::lines` and `Lines::cached`.
    pub line: usize,
    pub cached: usize,
    pub bytes: ByteMask,
    pub pieces: Vec<Piece>,
    /// Its place in the order of issue.
    pub ticket: u64,
    /// The warp waits for its answer.
    pub answers: bool,
    /// It goes to the other partition of L2, and so does its answer.
    pub crosses: bool,
    /// Its entry in the trace.
    pub traced: Option<usize>,
}

/// What a transaction saw and did.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Effect {
    /// A hash of the values that it read, if it is traced.
    pub digest: u64,
    pub changed: bool,
}

impl Transaction {
    #[inline]
    pub fn add(&mut self, piece: Piece) {
        self.bytes |= byte_mask(piece.offset.into(), piece.ty.bytes() as usize);
        self.pieces.push(piece);
    }

    /// Reads and writes `data` lane by lane.
    pub fn apply(&self, data: &mut [u8; LINE_BYTES], registers: &mut [u64]) -> Effect {
        // The usual kinds get a loop each, in which the compiler knows them.
        match self.kind {
            Kind::CachedLoad | Kind::Load => self.apply_as(Kind::Load, data, registers),
            Kind::Store => self.apply_as(Kind::Store, data, registers),
            kind => self.apply_as(kind, data, registers),
        }
    }

    #[inline(always)]
    fn apply_as(&self, kind: Kind, data: &mut [u8; LINE_BYTES], registers: &mut [u64]) -> Effect {
        let mut effect = Effect::default();
        for piece in &self.pieces {
            let at = piece.offset.into();
            let (old, changed) = match piece.ty {
                Type::U32 => Piece { ty: Type::U32, ..*piece }.apply(kind, data, at, registers),
                _ => piece.apply(kind, data, at, registers),
            };
            if self.traced.is_some() {
                effect.digest = mix([effect.digest ^ old]);
            }
            effect.changed |= changed;
        }
        effect
    }

    /// One bit for each 32-bit word that it touches, which in shared memory is a bank.
    pub fn words(&self) -> u32 {
        let words =
            |piece: &Piece| (if piece.ty.bytes() > 4 { 3 } else { 1 }) << (piece.offset / 4);
        self.pieces.iter().fold(0, |all, piece| all | words(piece))
    }

    /// The most lanes that meet on one word.
    pub fn collisions(&self) -> u64 {
        let mut counts = [0u8; LINE_BYTES / 4];
        self.pieces.iter().for_each(|piece| counts[usize::from(piece.offset / 4)] += 1);
        counts.into_iter().max().unwrap_or(1).into()
    }
}

/// Transactions under way, and spent ones whose storage is used again.
#[derive(Debug, Default)]
pub(super) struct Transactions {
    pub all: Vec<Transaction>,
    free: Vec<usize>,
    /// Those of the step that is issuing.
    pub batch: Vec<usize>,
}

impl Transactions {
    pub fn clear(&mut self) {
        self.free.clear();
        self.free.extend(0..self.all.len());
        self.batch.clear();
    }

    /// Adds one that has no pieces yet to the batch.
    pub fn open(&mut self, mut new: Transaction) -> usize {
        let index = self.free.pop().unwrap_or(self.all.len());
        match self.all.get_mut(index) {
            Some(spent) => {
                new.pieces = std::mem::take(&mut spent.pieces);
                new.pieces.clear();
                *spent = new;
            }
            None => self.all.push(new),
        }
        self.batch.push(index);
        index
    }

    pub fn close(&mut self, index: usize) {
        self.free.push(index);
    }

    pub fn in_batch(&self, space: Space) -> impl Iterator<Item = &Transaction> + Clone {
        self.batch.iter().map(|&index| &self.all[index]).filter(move |t| t.space == space)
    }
}
