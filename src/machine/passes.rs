//! How often an access goes through its SM's memory pipeline: for each line, bank and word.

use super::compile::Meeting;
use super::engine::Machine;
use super::issue::Issue;
use super::memory::LINE_BYTES;
use super::timing::Tick;
use super::transaction::{Kind, Transaction};
use super::warp::lanes;
use crate::program::{AtomicOp, Space, WARP_SIZE};

pub(super) struct Passes {
    /// How long it takes its scheduler's part of the queue, and the pipeline.
    pub interval: Tick,
    pub occupancy: Tick,
    /// From its start to its first line of global memory, and to its last pass of shared memory.
    pub first_line: Tick,
    pub last_shared: Tick,
    /// The passes that banks add.
    pub conflicts: u64,
    /// Some lanes wait for others, at a bank or at a word.
    pub is_serial: bool,
}

/// A pass takes all lanes' words, but only half of them if each has two, and so on.
fn parts_of_warp(issue: &Issue) -> u64 {
    let words = issue.step.words_moved().clamp(1, WARP_SIZE as u64) as usize;
    let size = WARP_SIZE / words;
    let part = u32::MAX >> (WARP_SIZE - size);
    (0..words).filter(|index| issue.active >> (index * size) & part != 0).count() as u64
}

impl Machine<'_> {
    /// For the batch, and for these lines of local memory.
    pub(super) fn passes(&self, issue: &Issue, kind: Kind, local_lines: u64) -> Passes {
        let (timing, words, parts) = (self.timing, issue.step.words_sent(), parts_of_warp(issue));
        let lines = self.transactions.in_batch(Space::Global).count() as u64 + local_lines;
        let global = if lines > 0 { lines.max(parts) } else { 0 };
        let (best, conflicts) = self.bank_passes();
        // Shared memory answers two parts at once if they ask for the same.
        let least = if kind == Kind::Store { parts } else { parts / 2 };
        let best = if best > 0 { best.max(least.saturating_sub(conflicts)) } else { 0 };
        let collisions = match kind {
            Kind::Atomic(op) if issue.step.meeting == Meeting::InTurn => {
                // A compare-and-swap takes a pass for each of a lane's words.
                let each = if op == AtomicOp::CompareAndSwap { words } else { 1 };
                let shared = self.transactions.in_batch(Space::Shared);
                let most = shared.map(Transaction::collisions).max().unwrap_or(0);
                (most * each).saturating_sub(best.min(parts))
            }
            Kind::Atomic(AtomicOp::CompareAndSwap) => 1,
            _ => 0,
        };
        let shared = best + conflicts + collisions;
        let serial = conflicts * timing.bank_conflict + collisions * timing.shared_atomic_lane;

        // The pipeline takes a line or a pass a cycle, although one warp's come further apart.
        let is_reduction = matches!(kind, Kind::Atomic(_)) && issue.step.op.outputs().eq([]);
        let line = if kind.writes() && !is_reduction { timing.line_interval } else { timing.issue };
        // The constants are for a store of one word.
        let sending = if lines > 0 { timing.global_interval } else { timing.memory_issue };
        let sending =
            (sending + words * timing.operand_word()).saturating_sub(timing.operand_word());
        let loading = if kind.writes() { 0 } else { global * timing.line_interval };
        Passes {
            interval: sending.max(loading).max(shared * timing.bank_conflict),
            occupancy: (lines * line).max(global * timing.issue) + shared * timing.issue,
            first_line: (global - lines) * timing.line_interval,
            last_shared: best.saturating_sub(1) * timing.bank_conflict + serial,
            conflicts,
            is_serial: serial > 0,
        }
    }

    /// The passes that the batch's shared words need at best, and the further ones that banks add.
    fn bank_passes(&self) -> (u64, u64) {
        let shared = self.transactions.in_batch(Space::Shared);
        match shared.clone().count() {
            0 => return (0, 0),
            1 => return (1, 0),
            _ => {}
        }
        let mut banks = [0u64; LINE_BYTES / 4];
        shared.flat_map(|transaction| lanes(transaction.words())).for_each(|bank| banks[bank] += 1);
        let best = banks.iter().sum::<u64>().div_ceil(banks.len() as u64);
        (best, banks.into_iter().max().unwrap_or(0) - best)
    }
}
