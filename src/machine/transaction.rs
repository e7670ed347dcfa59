//! The part of a warp's access that falls in one line, and what it does to the line's bytes.

use smallvec::SmallVec;

use super::engine::mix;
use super::memory::{ByteMask, LINE_BYTES, byte_mask, get, put};
use crate::program::{AtomicOp, MbarrierUpdate, Place, Space, Type};

/// One lane's part of a transaction, or that of a run of lanes in a load or a store.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub lane: u8,
    pub offset: u8,
    /// How many neighbouring lanes it is for, and the bytes from one's offset to the next's.
    pub lanes: u8,
    pub stride: u8,
    pub ty: Type,
    /// Where in the warp's registers the values that it reads go.
    pub target: Option<u32>,
    /// What its first lane writes, or for a copy the line and the offset that it goes to.
    pub operands: [u64; 2],
}

impl Piece {
    pub fn new(lane: usize, ty: Type, operands: [u64; 2]) -> Self {
        Piece { lane: lane as u8, offset: 0, lanes: 1, stride: 0, ty, target: None, operands }
    }

    /// Takes in the next lanes while they step evenly through the first `room` bytes of the line.
    /// `distances` are from its own address to theirs.
    #[inline]
    pub fn take_along(&mut self, distances: impl Iterator<Item = u64>, room: u64) {
        let (mut distances, bytes) = (distances.peekable(), u64::from(self.ty.bytes()));
        let furthest = room - bytes - u64::from(self.offset);
        let Some(&stride) = distances.peek().filter(|&&it| it <= furthest && it & (bytes - 1) == 0)
        else {
            return;
        };
        let is_in_step =
            |&(distance, nth): &(u64, u64)| distance == nth * stride && distance <= furthest;
        self.lanes += distances.zip(1..).take_while(is_in_step).count() as u8;
        self.stride = stride as u8;
    }

    pub fn mask(&self) -> u32 {
        u32::MAX >> (u32::BITS - u32::from(self.lanes)) << self.lane
    }

    #[inline]
    pub fn offsets(&self) -> impl Iterator<Item = usize> + use<> {
        let [first, stride] = [self.offset, self.stride].map(usize::from);
        (0..self.lanes.into()).map(move |nth| first + nth * stride)
    }

    #[inline]
    fn bytes(&self) -> ByteMask {
        let (each, stride) = (self.ty.bytes() as usize, usize::from(self.stride));
        if stride <= each {
            return byte_mask(self.offset.into(), each + stride * usize::from(self.lanes - 1));
        }
        self.offsets().fold(0, |all, offset| all | byte_mask(offset, each))
    }

    /// For one lane: the value that it reads, if any, and whether it changed `data`.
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
            Kind::Store => Some(self.operands[0]),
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
    /// A store keeps only its first, and has its values in `stored`.
    pub pieces: SmallVec<[Piece; 1]>,
    pub stored: [u8; LINE_BYTES],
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
        self.bytes |= piece.bytes();
        if self.kind.reads() || self.pieces.is_empty() {
            self.pieces.push(piece);
        }
    }

    /// Has a store write these values, one for each lane of the piece.
    #[inline]
    pub fn fill(&mut self, piece: Piece, value: impl Fn(usize) -> u64) {
        let bytes = piece.ty.bytes() as usize;
        for (offset, lane) in piece.offsets().zip(piece.lane.into()..) {
            put(&mut self.stored, offset, bytes, value(lane));
        }
    }

    /// Reads and writes `data` lane by lane.
    pub fn apply(&self, data: &mut [u8; LINE_BYTES], registers: &mut [u64]) -> Effect {
        // Loads get a loop of their own, in which the compiler knows the kind.
        match self.kind {
            Kind::Store | Kind::CopyOut => Effect { digest: 0, changed: self.store(data) },
            Kind::CachedLoad | Kind::Load => self.apply_as(Kind::Load, data, registers),
            kind => self.apply_as(kind, data, registers),
        }
    }

    fn store(&self, data: &mut [u8; LINE_BYTES]) -> bool {
        let (mut rest, mut changed) = (self.bytes, false);
        while rest != 0 {
            let first = rest.trailing_zeros() as usize;
            let range = first..first + (rest >> first).trailing_ones() as usize;
            rest &= !byte_mask(first, range.len());
            changed |= data[range.clone()] != self.stored[range.clone()];
            data[range.clone()].copy_from_slice(&self.stored[range]);
        }
        changed
    }

    #[inline(always)]
    fn apply_as(&self, kind: Kind, data: &mut [u8; LINE_BYTES], registers: &mut [u64]) -> Effect {
        let mut effect = Effect::default();
        for piece in &self.pieces {
            for (at, nth) in piece.offsets().zip(0..) {
                let one = Piece { target: piece.target.map(|first| first + nth), ..*piece };
                let (old, changed) = match piece.ty {
                    Type::U32 => Piece { ty: Type::U32, ..one }.apply(kind, data, at, registers),
                    _ => one.apply(kind, data, at, registers),
                };
                if self.traced.is_some() {
                    effect.digest = mix([effect.digest ^ old]);
                }
                effect.changed |= changed;
            }
        }
        effect
    }

    /// One bit for each 32-bit word that it touches, which in shared memory is a bank.
    pub fn words(&self) -> u32 {
        let [mut rest, mut words] = [self.bytes, 0];
        while rest != 0 {
            let word = rest.trailing_zeros() / 4;
            (rest, words) = (rest & !(0xf << (4 * word)), words | 1 << word);
        }
        words as u32
    }

    /// The most lanes that meet on one word.
    pub fn collisions(&self) -> u64 {
        let mut lanes = [0u32; LINE_BYTES / 4];
        self.pieces.iter().for_each(|piece| lanes[usize::from(piece.offset / 4)] |= piece.mask());
        self.pieces
            .iter()
            .map(|piece| lanes[usize::from(piece.offset / 4)].count_ones())
            .max()
            .unwrap_or(1)
            .into()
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
