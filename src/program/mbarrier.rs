//! The state of an mbarrier object, packed into its 64 bits (ISA 9.7.13.15).

/// The largest arrival count, and the largest size of the transaction count.
const MOST: i64 = (1 << 20) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mbarrier {
    /// The parity of the phase that is in progress.
    pub phase: bool,
    pub pending: i64,
    pub expected: i64,
    /// Bytes expected and not yet completed; may be negative.
    pub transactions: i64,
}

/// An update, given `arrivals` and `bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MbarrierUpdate {
    /// Expects `bytes`, then arrives. With no arrivals it is `expect_tx`.
    Arrive,
    /// As `Arrive`, and later phases expect that many fewer arrivals.
    ArriveAndDrop,
    /// `complete_tx` of `bytes`.
    Complete,
    /// Adds `arrivals` to the pending count, as `cp.async.mbarrier.arrive` does first.
    Raise,
    Invalidate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MbarrierMisuse {
    #[error("the mbarrier is not initialised")]
    Uninitialized,
    #[error("a count of the mbarrier leaves its range")]
    Range,
}

impl Mbarrier {
    /// The bits of a fresh object.
    pub fn init(count: u64) -> Result<u64, MbarrierMisuse> {
        let count = i64::from(count as u32);
        if count == 0 {
            return Err(MbarrierMisuse::Range);
        }
        Mbarrier { phase: false, pending: count, expected: count, transactions: 0 }.pack()
    }

    pub fn unpack(bits: u64) -> Result<Self, MbarrierMisuse> {
        if bits & 1 == 0 {
            return Err(MbarrierMisuse::Uninitialized);
        }
        Ok(Mbarrier {
            phase: bits & 2 != 0,
            pending: (bits >> 2) as i64 & MOST,
            expected: (bits >> 22) as i64 & MOST,
            transactions: bits as i64 >> 42,
        })
    }

    fn pack(self) -> Result<u64, MbarrierMisuse> {
        let counts = [self.pending, self.expected, self.transactions.abs()];
        if counts.iter().any(|count| !(0..=MOST).contains(count)) {
            return Err(MbarrierMisuse::Range);
        }
        let fields = self.pending << 2 | self.expected << 22 | self.transactions << 42;
        Ok(fields as u64 | u64::from(self.phase) << 1 | 1)
    }

    /// What an arrival returns.
    pub fn token(self) -> u64 {
        self.phase.into()
    }

    /// Whether a wait for the phase with this token or parity succeeds.
    pub fn has_completed(self, phase: u64) -> bool {
        self.phase != (phase & 1 == 1)
    }

    /// The bits after an update.
    pub fn update(
        mut self,
        update: MbarrierUpdate,
        operands: [u64; 2],
    ) -> Result<u64, MbarrierMisuse> {
        let [arrivals, bytes] = operands.map(|operand| i64::from(operand as u32));
        match update {
            MbarrierUpdate::Arrive | MbarrierUpdate::ArriveAndDrop => {
                self.transactions += bytes;
                self.pending -= arrivals;
                if update == MbarrierUpdate::ArriveAndDrop {
                    self.expected -= arrivals;
                }
            }
            MbarrierUpdate::Complete => self.transactions -= bytes,
            MbarrierUpdate::Raise => self.pending += arrivals,
            MbarrierUpdate::Invalidate => return Ok(0),
        }
        if self.pending == 0 && self.transactions == 0 {
            self.phase = !self.phase;
            self.pending = self.expected;
        }
        self.pack()
    }
}
