//! For each byte of an allocation, its last write in this launch and the reads since.

use super::{Stamp, Time, Visit};
use crate::lanes::{Mask, Row, lanes};

const PAGE: usize = 2048;
/// Further reads before an allocation's first write are forgotten, which can only hide a race.
const MAX_DEFERRED: usize = 1 << 14;

/// Marks a reader field that holds an index in [`Readers`], and not a stamp.
const SEVERAL: u32 = 1 << 31;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Cell {
    pub writer: Stamp,
    readers: u32,
}

impl Cell {
    const UNTOUCHED: Self = Self { writer: Stamp::NONE, readers: 0 };

    /// What follows a weak write follows the reads before it too. A strong one may race.
    pub fn write(&mut self, stamp: Stamp, strong: bool) {
        *self = Self { writer: stamp, readers: if strong { self.readers } else { 0 } };
    }
}

/// Lists of readers: a stamp, and a reader field for the rest.
#[derive(Default)]
pub(super) struct Readers(Vec<(Stamp, u32)>);

impl Readers {
    fn split(&self, field: u32) -> (Stamp, u32) {
        if field & SEVERAL == 0 { (Stamp(field), 0) } else { self.0[(field ^ SEVERAL) as usize] }
    }

    pub fn of(&self, cell: &Cell) -> impl Iterator<Item = Stamp> {
        std::iter::successors(Some(self.split(cell.readers)), |&(_, rest)| Some(self.split(rest)))
            .map(|(stamp, _)| stamp)
            .take_while(|&stamp| stamp != Stamp::NONE)
    }

    /// Of strong reads in a row only the last is kept, or polling would fill the memory.
    pub fn add(&mut self, cell: &mut Cell, stamp: Stamp, visits: &[Visit]) {
        let is_strong = |stamp: Stamp| visits[stamp.time() as usize].strong;
        let (last, earlier) = self.split(cell.readers);
        let rest = if is_strong(stamp) && is_strong(last) { earlier } else { cell.readers };
        cell.readers = stamp.0;
        if rest != 0 {
            cell.readers = self.0.len() as u32 | SEVERAL;
            self.0.push((stamp, rest));
        }
    }
}

/// A cell for each `2^grain` bytes. The grain is as coarse as the accesses so far allow.
#[derive(Default)]
struct Page {
    cells: Vec<Cell>,
    grain: u32,
}

impl Page {
    #[cold]
    fn refine(&mut self, grain: u32) {
        self.cells = match self.cells.is_empty() {
            true => vec![Cell::UNTOUCHED; PAGE >> grain],
            false => crate::exec::refined(&self.cells, self.grain - grain),
        };
        self.grain = grain;
    }
}

struct DeferredRead {
    time: Time,
    offsets: Row,
    size: usize,
    mask: Mask,
}

#[derive(Default)]
pub struct Shadow {
    /// Empty until the first write.
    pages: Vec<Page>,
    readers: Readers,
    /// Most allocations are only read, and so never need cells.
    deferred: Vec<DeferredRead>,
}

impl Shadow {
    /// Sets a read aside, unless the launch has written to the allocation.
    #[inline(always)]
    pub(super) fn defer_read(
        &mut self,
        time: Time,
        offsets: &Row,
        size: usize,
        mask: Mask,
    ) -> bool {
        if self.pages.is_empty() && self.deferred.len() < MAX_DEFERRED {
            self.deferred.push(DeferredRead { time, offsets: *offsets, size, mask });
        }
        self.pages.is_empty()
    }

    pub(super) fn apply_deferred_reads(&mut self, visits: &[Visit]) {
        for DeferredRead { time, offsets, size, mask } in std::mem::take(&mut self.deferred) {
            for lane in lanes(mask) {
                let (cells, readers) = self.cells(offsets[lane] as usize, size);
                cells.iter_mut().for_each(|cell| readers.add(cell, Stamp::new(time, lane), visits));
            }
        }
    }

    /// The cells of an aligned access.
    #[inline(always)]
    pub(super) fn cells(&mut self, offset: usize, size: usize) -> (&mut [Cell], &mut Readers) {
        if offset / PAGE >= self.pages.len() {
            self.pages.resize_with(offset / PAGE + 1, Page::default);
        }
        let (page, grain) = (&mut self.pages[offset / PAGE], size.trailing_zeros());
        if page.cells.is_empty() || grain < page.grain {
            page.refine(grain);
        }
        (&mut page.cells[(offset % PAGE) >> page.grain..][..size >> page.grain], &mut self.readers)
    }

    /// Records the commonest access, which is the first to its bytes, and says whether it was.
    #[inline(always)]
    pub(super) fn claim_if_untouched(
        &mut self,
        offset: usize,
        size: usize,
        stamp: Stamp,
        writes: bool,
    ) -> bool {
        match self.cells(offset, size).0 {
            [cell] if *cell == Cell::UNTOUCHED && writes => cell.writer = stamp,
            [cell] if *cell == Cell::UNTOUCHED => cell.readers = stamp.0,
            _ => return false,
        }
        true
    }
}
