//! A compact set of outcomes: each value is a small code into its column's domain.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::program::{Compare, Observed};

/// Distinct final states over `Program::observed`, in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcomes {
    domains: Vec<Vec<u64>>,
    codes: Vec<u16>,
    rows: usize,
}

impl Outcomes {
    /// The most that are listed.
    pub const LIMIT: usize = 1 << 20;

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The values that a column takes, ascending. A printer can render each of them once.
    pub fn domain(&self, column: usize) -> &[u64] {
        self.domains.get(column).map_or(&[], Vec::as_slice)
    }

    /// For each column of an outcome, an index into its domain.
    pub fn codes(&self, row: usize) -> &[u16] {
        &self.codes[row * self.domains.len()..][..self.domains.len()]
    }

    pub fn values(&self, row: usize) -> impl Iterator<Item = u64> {
        let columns = self.codes(row).iter().zip(&self.domains);
        columns.map(|(&code, domain)| domain[usize::from(code)])
    }

    /// The row that has these values.
    pub fn row_of(&self, values: &[u64]) -> Option<usize> {
        let code = |(domain, value): (&Vec<u64>, _)| domain.iter().position(|it| it == value);
        let codes = self.domains.iter().zip(values).map(|pair| code(pair).map(|code| code as u16));
        let codes = codes.collect::<Option<Vec<u16>>>()?;
        let (mut low, mut high) = (0, self.rows);
        while low < high {
            let middle = low.midpoint(high);
            match self.codes(middle).cmp(&codes) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Some(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        None
    }

    pub fn iter(&self) -> impl Iterator<Item = Vec<u64>> {
        (0..self.rows).map(|row| self.values(row).collect())
    }
}

/// Gathers outcomes in any order, with repeats.
#[derive(Clone, Debug, Default)]
pub(super) struct Gathered {
    unsorted: Outcomes,
    /// Codes past the first few of a column, where a scan of the domain would be slow.
    far_codes: FxHashMap<(usize, u64), u16>,
    rows: HashTable<(u32, u32)>,
    pub(super) truncated: bool,
}

const NEAR_CODES: usize = 8;

impl Gathered {
    pub(super) fn insert(&mut self, outcome: &[u64]) {
        self.unsorted.domains.resize(outcome.len(), Vec::new());
        let start = self.unsorted.codes.len();
        for (column, &value) in outcome.iter().enumerate() {
            let code = self.code(column, value);
            self.unsorted.codes.push(code);
        }
        let (known, new) = self.unsorted.codes.split_at(start);
        let hash = FxBuildHasher.hash_one(new) as u32;
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let same = |&(other, row): &(u32, u32)| {
            other == hash && known[row as usize * new.len()..][..new.len()] == *new
        };
        if let Entry::Vacant(slot) = self.rows.entry(spread(hash), same, |entry| spread(entry.0)) {
            self.truncated |= self.unsorted.rows == Outcomes::LIMIT;
            if !self.truncated {
                slot.insert((hash, self.unsorted.rows as u32));
                self.unsorted.rows += 1;
                return;
            }
        }
        self.unsorted.codes.truncate(start);
    }

    #[inline]
    fn code(&mut self, column: usize, value: u64) -> u16 {
        let domain = &mut self.unsorted.domains[column];
        if let Some(code) = domain.iter().take(NEAR_CODES).position(|&known| known == value) {
            return code as u16;
        }
        *self.far_codes.entry((column, value)).or_insert_with(|| {
            self.truncated |= domain.len() > usize::from(u16::MAX);
            if !self.truncated {
                domain.push(value);
            }
            domain.len().wrapping_sub(1) as u16
        })
    }

    pub(super) fn absorb(&mut self, other: Gathered) {
        if self.unsorted.is_empty() {
            *self = other;
            return;
        }
        let mut outcome = Vec::new();
        for row in 0..other.unsorted.rows {
            outcome.clear();
            outcome.extend(other.unsorted.values(row));
            self.insert(&outcome);
        }
        self.truncated |= other.truncated;
    }

    pub(super) fn into_sorted(self, columns: &[Observed]) -> Outcomes {
        let mut all = self.unsorted;
        let width = all.domains.len();
        if width == 0 {
            return all;
        }
        let recodings = all.domains.iter_mut().zip(columns).map(|(domain, column)| {
            let order = (0..domain.len()).sorted_by(|&a, &b| {
                let (a, b) = (domain[a], domain[b]);
                match column.ty {
                    ty if ty.is_float() => ty.to_float(a).total_cmp(&ty.to_float(b)),
                    ty => Compare::Gt.holds(ty, a, b).cmp(&Compare::Lt.holds(ty, a, b)),
                }
            });
            let mut recoding = vec![0; domain.len()];
            let sorted = order.enumerate().map(|(new, old)| {
                recoding[old] = new as u16;
                domain[old]
            });
            *domain = sorted.collect();
            (recoding, usize::BITS - domain.len().saturating_sub(1).leading_zeros())
        });
        let recodings = recodings.collect_vec();
        // Sorting by as many leading columns as fit in a word rarely has to look at the rest.
        let mut keys = Vec::with_capacity(all.rows);
        for (row, codes) in all.codes.chunks_exact_mut(width).enumerate() {
            let (mut key, mut used) = (0u64, 0);
            for (code, (recoding, bits)) in codes.iter_mut().zip(&recodings) {
                *code = recoding[usize::from(*code)];
                used += bits;
                if used <= u64::BITS {
                    key = key << bits | u64::from(*code);
                }
            }
            keys.push((key, row));
        }
        keys.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| all.codes(a.1).cmp(all.codes(b.1)))
        });
        let mut codes = Vec::with_capacity(all.codes.len());
        for (_, row) in keys {
            codes.extend_from_slice(all.codes(row));
        }
        Outcomes { codes, ..all }
    }
}
