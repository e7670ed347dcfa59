//! A relation over nodes as one bit row for each, with changes that can be undone.

/// Row `b` holds bit `a` when `a` is related to `b`.
#[derive(Clone, Debug)]
pub(super) struct Rows {
    words: Vec<u64>,
    stride: usize,
    rows: u32,
    /// Rows from here on are newer than the last mark, so a rewind drops them whole.
    frozen: u32,
    trail: Vec<(u32, u32, u64)>,
}

impl Default for Rows {
    fn default() -> Self {
        Rows { words: Vec::new(), stride: 1, rows: 0, frozen: 0, trail: Vec::new() }
    }
}

#[inline]
pub(super) fn has(row: &[u64], bit: u32) -> bool {
    row[bit as usize / 64] >> (bit % 64) & 1 == 1
}

#[inline]
pub(super) fn set(row: &mut [u64], bit: u32) {
    row[bit as usize / 64] |= 1 << (bit % 64);
}

#[inline]
pub(super) fn unite(row: &mut [u64], other: &[u64]) {
    row.iter_mut().zip(other).for_each(|(word, other)| *word |= other);
}

#[inline]
pub(super) fn meets(row: &[u64], other: &[u64]) -> bool {
    row.iter().zip(other).any(|(a, b)| a & b != 0)
}

/// The set bits of one word of a row, highest first.
#[inline]
pub(super) fn bits_of(index: usize, mut word: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let bit = word.checked_ilog2()?;
        word ^= 1 << bit;
        Some(index as u32 * 64 + bit)
    })
}

impl Rows {
    #[inline]
    pub fn stride(&self) -> usize {
        self.stride
    }

    #[inline]
    pub fn row(&self, row: u32) -> &[u64] {
        &self.words[row as usize * self.stride..][..self.stride]
    }

    #[inline]
    pub fn word(&self, row: u32, index: usize) -> u64 {
        self.words[row as usize * self.stride + index]
    }

    #[inline]
    pub fn relates(&self, a: u32, b: u32) -> bool {
        self.word(b, a as usize / 64) >> (a % 64) & 1 == 1
    }

    /// Adds an empty row, and a column for it.
    #[inline]
    pub fn push(&mut self) {
        if self.rows as usize == self.stride * 64 {
            self.widen();
        }
        self.words.resize(self.words.len() + self.stride, 0);
        self.rows += 1;
    }

    #[cold]
    fn widen(&mut self) {
        let stride = self.stride + self.stride.div_ceil(2);
        let mut words = vec![0; self.rows as usize * stride];
        for (new, old) in words.chunks_exact_mut(stride).zip(self.words.chunks_exact(self.stride)) {
            new[..old.len()].copy_from_slice(old);
        }
        (self.words, self.stride) = (words, stride);
    }

    /// Adds `bits` to a row, and returns how many of them are new.
    #[inline]
    pub fn extend(&mut self, row: u32, bits: &[u64]) -> u32 {
        let words = &mut self.words[row as usize * self.stride..][..self.stride];
        let mut added = 0;
        for (index, (word, &bits)) in words.iter_mut().zip(bits).enumerate() {
            if bits & !*word != 0 {
                if row < self.frozen {
                    self.trail.push((row, index as u32, *word));
                }
                added += (bits & !*word).count_ones();
                *word |= bits;
            }
        }
        added
    }

    #[inline]
    pub fn mark(&mut self) -> usize {
        self.frozen = self.rows;
        self.trail.len()
    }

    #[inline]
    pub fn rewind(&mut self, mark: usize, rows: u32) {
        for &(row, index, word) in self.trail[mark..].iter().rev() {
            self.words[row as usize * self.stride + index as usize] = word;
        }
        self.trail.truncate(mark);
        self.words.truncate(rows as usize * self.stride);
        (self.rows, self.frozen) = (rows, rows);
    }
}
