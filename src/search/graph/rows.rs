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

    pub fn count(&self, row: u32) -> u32 {
        self.row(row).iter().map(|word| word.count_ones()).sum()
    }

    /// The first node from `from` on that `a` is related to.
    #[inline]
    pub fn next_after(&self, a: u32, from: u32) -> Option<u32> {
        let column = self.words.get(from as usize * self.stride + a as usize / 64..)?;
        column
            .iter()
            .step_by(self.stride)
            .position(|word| word >> (a % 64) & 1 == 1)
            .map(|skipped| from + skipped as u32)
    }

    /// Adds an empty row, and a column for it.
    #[inline]
    pub fn push(&mut self) {
        if self.rows as usize == self.stride * 64 {
            self.widen();
        }
        (0..self.stride).for_each(|_| self.words.push(0));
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

    /// Relates `earlier`, and all that is related to it, to the newest row.
    #[inline]
    pub fn inherit(&mut self, earlier: u32) {
        let (old, new) = self.words.split_at_mut((self.rows as usize - 1) * self.stride);
        unite(new, &old[earlier as usize * self.stride..]);
        set(new, earlier);
    }

    /// Whether the row of `later` is exactly that of `earlier`, and `earlier` itself.
    #[inline]
    pub fn succeeds(&self, earlier: u32, later: u32) -> bool {
        let bit = |index: usize| u64::from(index == earlier as usize / 64) << (earlier % 64);
        self.row(earlier)
            .iter()
            .zip(self.row(later))
            .enumerate()
            .all(|(index, (a, b))| a | bit(index) == *b)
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
