//! What one piece of work touched in one allocation.

use std::ops::Range;
use std::sync::Arc;

use super::Allocation;
use crate::lanes::Row;

/// From the first byte touched to the last.
#[derive(Clone)]
pub(crate) struct Extent {
    pub bytes: Range<usize>,
    /// For a kernel, the PTX line of the first access.
    pub line: Option<u32>,
}

impl Extent {
    /// Takes in an access of `size` bytes at each offset.
    #[inline(always)]
    pub fn widen(extent: &mut Option<Self>, offsets: &Row, size: usize, line: u32) {
        // Signed, because AVX2 compares only those.
        let (low, high) = offsets.iter().fold((i64::MAX, 0), |(low, high), &offset| {
            (low.min(offset as i64), high.max(offset as i64))
        });
        let (start, end) = (low as usize, high as usize + size);
        let Self { bytes, .. } = extent.get_or_insert(Self { bytes: start..end, line: Some(line) });
        *bytes = bytes.start.min(start)..bytes.end.max(end);
    }
}

pub struct Footprint {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) read: Option<Extent>,
    pub(crate) written: Option<Extent>,
}

impl Footprint {
    pub(crate) fn new(allocation: Arc<Allocation>) -> Self {
        Self { allocation, read: None, written: None }
    }
}
