//! Running extrema along memory, and their gradient, as loops for [`network`](super::network).
//!
//! A *record* is an element that beats all before it. In a long scan they are usually rare, so each
//! block is first compared with the leader as a whole, and is stepped through only if it has one.

mod ranked;
mod sinks;

use std::cmp::Ordering;
use std::hint::{black_box, select_unpredictable};

use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut};
use ranked::Ranked;
use sinks::{Gradient, Outputs, Sink, Step, Summed};

use super::network_loop::{Kernel, States, Stretch};
use super::spot::VALUES;
use crate::cpu::lanes::Line;
use crate::cpu::level::{finish_streaming, prefetch, with_simd};

/// Elements, a whole number of rows.
const BLOCK: usize = 32;
/// The most columns.
const COLUMNS: usize = 4;

/// Each column's latest record. Fewer columns repeat, so that element `i` meets leader `i % COLUMNS`.
#[derive(Clone, Copy)]
pub struct Leaders<T> {
    keys: [T; COLUMNS],
    /// Along the axis, or -1.
    indices: [i64; COLUMNS],
}

impl<T: Ranked> Leaders<T> {
    #[inline(always)]
    fn of(states: Option<&States>) -> Self {
        let Some([keys, indices, _]) = states else {
            return Self { keys: [T::LEAST; _], indices: [-1; _] };
        };
        Self {
            keys: cast_slice(&keys.0).as_chunks().0[0],
            indices: cast_slice(&indices.0).as_chunks().0[0],
        }
    }

    #[inline(always)]
    fn pack(self, shares: [Share; COLUMNS]) -> States {
        let mut states = [Line::default(), Line::default(), cast(shares)];
        cast_slice_mut(&mut states[0].0)[..COLUMNS].copy_from_slice(&self.keys);
        cast_slice_mut(&mut states[1].0)[..COLUMNS].copy_from_slice(&self.indices);
        states
    }

    /// What an element must not be below, if it is a record. Infinity stands in for a NaN.
    #[inline(always)]
    fn bar(&self) -> [T; 2 * COLUMNS] {
        let keys = self.keys.map(|key| if key.is_unordered() { T::GREATEST } else { key });
        std::array::from_fn(|lane| keys[lane % COLUMNS])
    }
}

#[inline(always)]
fn is_below<T: Ranked>(block: &[T; BLOCK], bar: &[T; 2 * COLUMNS], mask: u64) -> bool {
    let mut below = [true; 2 * COLUMNS];
    for row in block.as_chunks::<{ 2 * COLUMNS }>().0 {
        for lane in 0..2 * COLUMNS {
            below[lane] &= row[lane].flipped(mask) < bar[lane];
        }
    }
    below.into_iter().fold(true, |all, lane| all & lane)
}

/// A column's sums of the upstream gradient, at a tile's two ends.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Share {
    /// What the leader from an earlier tile gets, if this one has a record.
    pub earlier: f64,
    /// What the latest leader has got in this tile.
    pub latest: f64,
}

/// A column's leader after a gradient's tile, and its share.
pub fn ends(totals: &States, column: usize) -> (i64, Share) {
    (cast(totals[1].0[column]), cast::<_, [Share; COLUMNS]>(totals[2])[column])
}

pub fn extremum<T: Ranked>(indexed: bool) -> Kernel {
    if indexed { kernel::<T, Outputs<T, true>>() } else { kernel::<T, Outputs<T, false>>() }
}

pub fn gradient<T: Summed>() -> Kernel {
    kernel::<T, Gradient<T>>()
}

fn kernel<T: Ranked, Out: Sink<T>>() -> Kernel {
    Kernel {
        // SAFETY: the caller's promise.
        scan: |work| unsafe { if work.writes { scan::<T, Out>(work) } else { total::<T>(work) } },
        streams: true,
        advance: |carry, totals| {
            let (mut leaders, later) =
                (Leaders::<T>::of(carry.as_ref()), Leaders::<T>::of(Some(&totals)));
            for k in 0..COLUMNS {
                if later.keys[k].beats(leaders.keys[k]) {
                    (leaders.keys[k], leaders.indices[k]) = (later.keys[k], later.indices[k]);
                }
            }
            leaders.pack(Default::default())
        },
    }
}

/// One scan of a tile, on its way. `done` counts its elements in scan order.
struct Progress<T, Out: Sink<T>> {
    values: *const T,
    start: usize,
    count: usize,
    width: usize,
    first_index: usize,
    reverse: bool,
    mask: u64,
    ahead: isize,
    leaders: Leaders<T>,
    sink: Out,
    kept: [Out::Kept; COLUMNS],
}

impl<T: Ranked, Out: Sink<T>> Progress<T, Out> {
    #[inline(always)]
    fn new(work: &Stretch, start: usize) -> Self {
        Self {
            values: work.windows[VALUES].start.cast(),
            start,
            count: work.length * work.columns,
            width: work.columns,
            first_index: work.first_index,
            reverse: work.settings.reverse,
            mask: work.settings.order_mask,
            ahead: work.fetch_distance(),
            leaders: Leaders::of(work.carry.as_ref()),
            sink: Out::new(work),
            kept: Default::default(),
        }
    }

    /// Where the next `count` elements begin in memory.
    #[inline(always)]
    fn place(&self, done: usize, count: usize) -> usize {
        self.start + if self.reverse { self.count - done - count } else { done }
    }

    /// # Safety
    /// A whole block is left, and is not written while the result lives.
    #[inline(always)]
    unsafe fn block<'a>(&self, done: usize) -> &'a [T; BLOCK] {
        let block = self.values.wrapping_add(self.place(done, BLOCK));
        for line in (0..size_of::<[T; BLOCK]>()).step_by(size_of::<Line>()) {
            prefetch(block.wrapping_byte_offset(self.ahead + line as isize));
        }
        // SAFETY: the caller's promise.
        unsafe { &*block.cast() }
    }

    /// Steps through a block, or the less that is left, with no branch that the data could mislead.
    ///
    /// # Safety
    /// The scan lies within the windows.
    #[inline(always)]
    unsafe fn step(&mut self, done: usize) {
        let (count, width) = (BLOCK.min(self.count - done), self.width);
        let (first, shift) = (self.place(done, count), width.trailing_zeros());
        let (rows, sign) = (count >> shift, if self.reverse { -1 } else { 1 });
        let Leaders { mut keys, mut indices } = self.leaders;
        self.sink.collect(&mut self.kept);
        for column in 0..width.min(COLUMNS) {
            let row = if self.reverse { rows.saturating_sub(1) } else { 0 };
            let mut at = first + (row << shift) + column;
            let mut index = (self.first_index + ((at - self.start) >> shift)) as i64;
            let (mut leader, mut kept) = ((keys[column], indices[column]), self.kept[column]);
            for _ in 0..rows {
                // SAFETY: the caller's promise.
                let (key, before) =
                    (unsafe { self.values.add(at).read() }.flipped(self.mask), leader);
                let mut is_record = false;
                if leader.0.is_unordered() && !key.is_unordered() {
                    rarely();
                } else {
                    // Were the two comparisons one, the first would be a branch and no maximum.
                    leader.0 = if before.0 > key { before.0 } else { key };
                    is_record = before.0.partial_cmp(&black_box(key)) != Some(Ordering::Greater);
                    leader.1 = select_unpredictable(is_record, index, leader.1);
                }
                // SAFETY: as above.
                unsafe { self.sink.step(Step { at, is_record, before, after: leader }, &mut kept) };
                (at, index) = (at.wrapping_add_signed(sign * width as isize), index + sign as i64);
            }
            ((keys[column], indices[column]), self.kept[column]) = (leader, kept);
        }
        for k in 0..COLUMNS {
            (self.leaders.keys[k], self.leaders.indices[k]) =
                (keys[k & (width - 1)], indices[k & (width - 1)]);
        }
    }
}

/// Keeps the branch that leads here a branch.
#[cold]
#[inline(always)]
fn rarely() {
    black_box(());
}

unsafe fn scan<T: Ranked, Out: Sink<T>>(work: &mut Stretch) {
    let streams = work.streams;
    with_simd!(_simd => for start in (0..work.rows * work.columns).step_by(work.length * work.columns) {
        let (mut scan, mut done) = (Progress::<T, Out>::new(work, start), 0);
        while done < scan.count {
            // SAFETY: the scan lies within the dense windows, and a block is written only once it is read.
            unsafe {
                let bar = scan.leaders.bar();
                while done + BLOCK <= scan.count && is_below(scan.block(done), &bar, scan.mask) {
                    scan.sink.pass(scan.place(done, BLOCK), &scan.leaders);
                    done += BLOCK;
                }
                scan.step(done);
            }
            done += BLOCK;
        }
        work.totals = scan.leaders.pack(scan.kept.map(Out::finish));
    });
    if streams {
        finish_streaming();
    }
}

/// Of a tile within one scan. It steps only through the last block that holds each column's best.
unsafe fn total<T: Ranked>(work: &mut Stretch) {
    with_simd!(_simd => {
        let mut scan = Progress::<T, ()>::new(work, 0);
        let (mut best, mut blocks) = ([T::LEAST.rank(); 2 * COLUMNS], [0_u32; 2 * COLUMNS]);
        let whole = scan.count / BLOCK;
        for number in 0..whole {
            // SAFETY: it is a whole block of the tile.
            let block = unsafe { scan.block(number * BLOCK) };
            for lane in 0..2 * COLUMNS {
                let rank = |row: usize| block[row * 2 * COLUMNS + lane].flipped(scan.mask).rank();
                let own = rank(0).max(rank(1)).max(rank(2).max(rank(3)));
                blocks[lane] = select_unpredictable(own >= best[lane], number as u32, blocks[lane]);
                best[lane] = best[lane].max(own);
            }
        }
        let mut numbers = [whole as u32; COLUMNS + 1];
        for (column, number) in numbers[..scan.width].iter_mut().enumerate() {
            let lanes = (column..2 * COLUMNS).step_by(scan.width);
            *number = lanes.map(|lane| (best[lane], blocks[lane])).max().map_or(0, |(_, block)| block);
        }
        let numbers = &mut numbers[..=scan.width];
        numbers.sort_unstable();
        for &mut number in numbers {
            // SAFETY: the scan is the tile.
            unsafe { scan.step(number as usize * BLOCK) };
        }
        work.totals = scan.leaders.pack(Default::default());
    });
}
