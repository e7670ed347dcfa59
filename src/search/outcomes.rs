//! A compact set of outcomes: each value is a small code into its column's domain.

use itertools::Itertools;
use rustc_hash::FxHashMap;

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

/// One column of the outcomes being gathered.
#[derive(Clone, Debug, Default)]
struct Column {
    /// The values so far; a code is an index into it.
    domain: Vec<u64>,
    codes: FxHashMap<u64, u16>,
    /// Where its code lies in a row. Earlier columns take higher bits, so rows sort as numbers.
    word: usize,
    shift: u32,
    bits: u32,
}

impl Column {
    fn code_in(&self, row: &[u64]) -> u16 {
        (row[self.word] >> self.shift & ((1 << self.bits) - 1)) as u16
    }
}

/// Gathers outcomes in any order, as rows of packed codes. Repeats are dropped by sorting now and
/// then, which costs less than a look-up for each row.
#[derive(Clone, Debug, Default)]
pub(super) struct Gathered {
    columns: Vec<Column>,
    /// Words in a row; 0 until there is one.
    width: usize,
    rows: Vec<u64>,
    /// The last outcome, from which the next mostly differs in a column or two.
    last: Vec<u64>,
    next_sort: usize,
    pub(super) truncated: bool,
}

const FIRST_SORT: usize = 1 << 19;

impl Gathered {
    #[inline]
    pub(super) fn insert(&mut self, outcome: &[u64]) {
        if self.width == 0 {
            let column = |&value| Column {
                domain: vec![value],
                codes: FxHashMap::from_iter([(value, 0)]),
                ..Column::default()
            };
            (self.columns, self.last) = (outcome.iter().map(column).collect(), outcome.to_vec());
            (self.width, self.rows, self.next_sort) = (1, vec![0], FIRST_SORT);
        }
        let mut is_new = false;
        for (index, &value) in outcome.iter().enumerate() {
            if self.last[index] == value {
                continue;
            }
            if !std::mem::replace(&mut is_new, true) {
                self.rows.extend_from_within(self.rows.len() - self.width..);
            }
            self.last[index] = value;
            let code = self.columns[index]
                .codes
                .get(&value)
                .copied()
                .unwrap_or_else(|| self.add_value(index, value));
            let (column, start) = (&self.columns[index], self.rows.len() - self.width);
            let row = &mut self.rows[start..];
            row[column.word] ^= u64::from(column.code_in(row) ^ code) << column.shift;
        }
        if self.rows.len() >= self.next_sort {
            self.drop_repeats();
        }
    }

    #[cold]
    fn add_value(&mut self, index: usize, value: u64) -> u16 {
        let column = &mut self.columns[index];
        let Ok(code) = u16::try_from(column.domain.len()) else {
            self.truncated = true;
            return 0;
        };
        column.domain.push(value);
        column.codes.insert(value, code);
        if u32::from(code) >> column.bits != 0 {
            let old = self
                .columns
                .iter()
                .map(|&Column { word, shift, bits, .. }| Column {
                    word,
                    shift,
                    bits,
                    ..Column::default()
                })
                .collect_vec();
            self.columns[index].bits = (2 * old[index].bits).max(1);
            let (mut word, mut free) = (0, u64::BITS);
            for column in self.columns.iter_mut().filter(|column| column.bits > 0) {
                if column.bits > free {
                    (word, free) = (word + 1, u64::BITS);
                }
                free -= column.bits;
                (column.word, column.shift) = (word, free);
            }
            self.repack(word + 1, |index, row| old[index].code_in(row));
        }
        code
    }

    /// Writes every row again, with the code that `code` gives for each column of the old row.
    fn repack(&mut self, width: usize, code: impl Fn(usize, &[u64]) -> u16) {
        let mut rows = vec![0; self.rows.len() / self.width * width];
        for (new, old) in rows.chunks_exact_mut(width).zip(self.rows.chunks_exact(self.width)) {
            for (index, column) in self.columns.iter().enumerate() {
                new[column.word] |= u64::from(code(index, old)) << column.shift;
            }
        }
        (self.rows, self.width) = (rows, width);
    }

    fn sort(&mut self) {
        if self.width == 1 {
            self.rows.sort_unstable();
            self.rows.dedup();
        } else {
            self.rows = self
                .rows
                .chunks_exact(self.width)
                .sorted_unstable()
                .dedup()
                .flatten()
                .copied()
                .collect();
        }
        self.truncated |= self.rows.len() / self.width > Outcomes::LIMIT;
    }

    /// Also finds out whether the outcomes are too many.
    pub(super) fn drop_repeats(&mut self) {
        if self.rows.len() < FIRST_SORT {
            return;
        }
        // The last row stays last, since the next is built on it.
        let last = self.rows[self.rows.len() - self.width..].to_vec();
        self.sort();
        self.rows.extend(last);
        self.next_sort = 2 * self.rows.len() + FIRST_SORT / 2;
    }

    pub(super) fn absorb(&mut self, other: Gathered) {
        self.truncated |= other.truncated;
        if self.width == 0 {
            *self = other;
            return;
        }
        let mut outcome = Vec::new();
        for row in other.rows.chunks_exact(other.width.max(1)) {
            outcome.clear();
            outcome.extend(
                other.columns.iter().map(|column| column.domain[usize::from(column.code_in(row))]),
            );
            self.insert(&outcome);
        }
    }

    pub(super) fn into_sorted(mut self, observed: &[Observed]) -> Outcomes {
        if self.width == 0 {
            return Outcomes::default();
        }
        let ascending = self.columns.iter().zip(observed).map(|(column, Observed { ty, .. })| {
            let compare = |&a: &u64, &b: &u64| match *ty {
                ty if ty.is_float() => ty.to_float(a).total_cmp(&ty.to_float(b)).then(a.cmp(&b)),
                ty => Compare::Gt.holds(ty, a, b).cmp(&Compare::Lt.holds(ty, a, b)),
            };
            column.domain.iter().copied().sorted_unstable_by(compare).collect_vec()
        });
        let domains = ascending.collect_vec();
        for (column, domain) in
            self.columns.iter().zip(&domains).filter(|(column, domain)| column.domain != **domain)
        {
            let mut changes = vec![0; domain.len()];
            for (new, old) in (0..).zip(domain.iter().map(|value| column.codes[value])) {
                changes[usize::from(old)] = (new ^ u64::from(old)) << column.shift;
            }
            for row in self.rows.chunks_exact_mut(self.width) {
                row[column.word] ^= changes[usize::from(column.code_in(row))];
            }
        }
        self.sort();
        let rows = self.rows.chunks_exact(self.width);
        let mut codes = Vec::with_capacity(rows.len() * domains.len());
        rows.clone()
            .for_each(|row| codes.extend(self.columns.iter().map(|column| column.code_in(row))));
        Outcomes { domains, codes, rows: rows.len() }
    }
}
