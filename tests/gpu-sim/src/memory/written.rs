//! Which bytes of an allocation have ever been written.

use std::ops::Range;

use crate::error::{Error, Result, error};
use crate::lanes::{Mask, Row, lanes};

/// A bit for each byte. An aligned access lies within one word.
#[derive(Default)]
pub(crate) struct Written(Vec<u16>);

const WORD: usize = u16::BITS as usize;

/// The bits of `size` bytes at `offset`, which lie in one word.
#[inline(always)]
fn bits(offset: usize, size: usize) -> u16 {
    (((1u32 << size) - 1) << (offset % WORD)) as u16
}

/// The words that `bytes` fills, and the bytes left over at its ends.
fn split(bytes: Range<usize>) -> (Range<usize>, impl Iterator<Item = usize>) {
    let start = bytes.start.next_multiple_of(WORD).min(bytes.end);
    let end = (bytes.end / WORD * WORD).max(start);
    (start / WORD..end / WORD, (bytes.start..start).chain(end..bytes.end))
}

pub(crate) fn uninitialized(offset: usize) -> Error {
    error!(LaunchFailed, "uninitialized: a read at offset {offset}, which nothing has written")
}

impl Written {
    pub fn new(size: usize) -> Self {
        Self(vec![0; size.div_ceil(WORD)])
    }

    fn has(&self, offset: usize) -> bool {
        self.0[offset / WORD] & bits(offset, 1) != 0
    }

    pub fn mark(&mut self, bytes: Range<usize>) {
        let (words, ends) = split(bytes);
        self.0[words].fill(u16::MAX);
        ends.for_each(|offset| self.0[offset / WORD] |= bits(offset, 1));
    }

    pub fn unmark(&mut self, offset: usize) {
        self.0[offset / WORD] &= !bits(offset, 1);
    }

    /// The bytes that have not been written.
    pub fn gaps(&self, bytes: Range<usize>) -> impl Iterator<Item = usize> {
        let (words, mut ends) = split(bytes.clone());
        let whole = self.0[words].iter().fold(u16::MAX, |all, word| all & word) == u16::MAX;
        let none = whole && ends.all(|offset| self.has(offset));
        (if none { 0..0 } else { bytes }).filter(|&offset| !self.has(offset))
    }

    pub fn check(&self, bytes: Range<usize>) -> Result {
        self.gaps(bytes).next().map_or(Ok(()), |offset| Err(uninitialized(offset)))
    }

    #[inline(always)]
    pub fn mark_lanes(&mut self, offsets: &Row, size: usize, mask: Mask) {
        for offset in lanes(mask).map(|lane| offsets[lane] as usize) {
            self.0[offset / WORD] |= bits(offset, size);
        }
    }

    /// The first lane whose `size` bytes have not all been written.
    #[inline(always)]
    pub fn unwritten_lane(&self, offsets: &Row, size: usize, mask: Mask) -> Option<usize> {
        lanes(mask).find(|&lane| {
            let offset = offsets[lane] as usize;
            bits(offset, size) & !self.0[offset / WORD] != 0
        })
    }
}
