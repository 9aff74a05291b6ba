//! What a scan for records writes. Positions count elements from the start of the tile's windows.

use std::hint::{black_box, select_unpredictable};

use bytemuck::Pod;

use super::ranked::Ranked;
use super::{BLOCK, COLUMNS, Leaders, Share, rarely};
use crate::cpu::level::stream;
use crate::cpu::scan::network_loop::Stretch;
use crate::cpu::scan::spot::{RESULT, SECOND, UPSTREAM};

/// A key, and its index along the axis.
pub type Entry<T> = (T, i64);

/// One column's step.
#[derive(Clone, Copy)]
pub struct Step<T> {
    pub at: usize,
    pub is_record: bool,
    pub before: Entry<T>,
    pub after: Entry<T>,
}

/// The unsafe methods need positions within the windows.
pub trait Sink<T> {
    /// What a column keeps from step to step.
    type Kept: Copy + Default;

    fn new(work: &Stretch) -> Self;
    /// For a block without a record.
    unsafe fn pass(&mut self, _first: usize, _: &Leaders<T>) {}
    /// Precedes each run of steps, and `finish`.
    fn collect(&mut self, _: &mut [Self::Kept; COLUMNS]) {}
    unsafe fn step(&self, _: Step<T>, _: &mut Self::Kept) {}
    /// Once a scan, or the tile's part of it, is done.
    fn finish(_: Self::Kept) -> Share {
        Share::default()
    }
}

/// Only finds the totals.
impl<T> Sink<T> for () {
    type Kept = ();

    fn new(_: &Stretch) {}
}

/// Repeats `row` through a block.
#[inline(always)]
unsafe fn fill<T: Pod>(block: *mut T, row: [T; COLUMNS], streams: bool) {
    let (block, rows) = (block.cast(), [row; BLOCK / COLUMNS]);
    // SAFETY: the caller's block. Steps write to other blocks, and the scan finishes the streaming.
    unsafe { if streams { stream(block, rows) } else { block.write(rows) } }
}

pub struct Outputs<T, const INDEXED: bool> {
    values: *mut T,
    indices: *mut i64,
    mask: u64,
    exclusive: bool,
    streams: bool,
}

impl<T: Ranked, const INDEXED: bool> Sink<T> for Outputs<T, INDEXED> {
    type Kept = ();

    #[inline(always)]
    fn new(Stretch { windows, settings, streams, .. }: &Stretch) -> Self {
        let (values, indices) = (windows[RESULT].start.cast(), windows[SECOND].start.cast());
        Self {
            values,
            indices,
            mask: settings.order_mask,
            exclusive: settings.exclusive,
            streams: *streams,
        }
    }

    #[inline(always)]
    unsafe fn pass(&mut self, first: usize, leaders: &Leaders<T>) {
        let (values, indices) = (leaders.keys.map(|key| key.flipped(self.mask)), leaders.indices);
        // SAFETY: the caller's block.
        unsafe {
            fill(self.values.add(first), values, self.streams);
            if INDEXED {
                fill(self.indices.add(first), indices, self.streams);
            }
        }
    }

    #[inline(always)]
    unsafe fn step(&self, Step { at, before, after, .. }: Step<T>, _: &mut ()) {
        let (key, index) = if self.exclusive { before } else { after };
        // SAFETY: the caller's element.
        unsafe {
            self.values.add(at).write(key.flipped(self.mask));
            if INDEXED {
                self.indices.add(at).write(index);
            }
        }
    }
}

pub trait Summed: Ranked + Into<f64> {
    fn rounded(sum: f64) -> Self;
}

impl Summed for f32 {
    fn rounded(sum: f64) -> Self {
        sum as f32
    }
}

impl Summed for f64 {
    fn rounded(sum: f64) -> Self {
        sum
    }
}

/// A record gets the sum of the upstream gradient over the outputs that show it.
pub struct Gradient<T> {
    upstream: *const T,
    result: *mut T,
    width: usize,
    exclusive: bool,
    streams: bool,
    /// The blocks that were passed since the last step, lane by lane.
    passed: Option<[f64; 2 * COLUMNS]>,
}

/// Where a column's leader lies, if in this tile, and its sums.
#[derive(Clone, Copy, Default)]
pub struct Account(Option<usize>, Share);

impl<T: Summed> Gradient<T> {
    #[inline(always)]
    unsafe fn pay(&self, &Account(leader, share): &Account) {
        // SAFETY: a leader is an element of the tile.
        leader.inspect(|&at| unsafe { self.result.add(at).write(T::rounded(share.latest)) });
    }
}

impl<T: Summed> Sink<T> for Gradient<T> {
    type Kept = Account;

    #[inline(always)]
    fn new(work: &Stretch) -> Self {
        Self {
            upstream: work.windows[UPSTREAM].start.cast(),
            result: work.windows[RESULT].start.cast(),
            width: work.columns,
            exclusive: work.settings.exclusive,
            streams: work.streams,
            passed: None,
        }
    }

    #[inline(always)]
    unsafe fn pass(&mut self, first: usize, _: &Leaders<T>) {
        // SAFETY: the caller's block.
        let rows = unsafe { self.upstream.add(first).cast::<[[T; 2 * COLUMNS]; 4]>().read() };
        let mut sums = self.passed.unwrap_or_default();
        for (lane, sum) in sums.iter_mut().enumerate() {
            let term = |row: usize| -> f64 { rows[row][lane].into() };
            *sum += (term(0) + term(1)) + (term(2) + term(3));
        }
        self.passed = Some(sums);
        // SAFETY: as above.
        unsafe { fill(self.result.add(first), [T::zeroed(); _], self.streams) };
    }

    #[inline(always)]
    fn collect(&mut self, accounts: &mut [Account; COLUMNS]) {
        let Some(sums) = self.passed.take() else { return };
        for (lane, sum) in sums.into_iter().enumerate() {
            accounts[lane & (self.width - 1)].1.latest += sum;
        }
        // SAFETY: these are this sink's accounts.
        accounts.iter().for_each(|account| unsafe { self.pay(account) });
    }

    /// Paying the leader at every step saves a branch that could go either way.
    #[inline(always)]
    unsafe fn step(&self, Step { at, is_record, .. }: Step<T>, account: &mut Account) {
        // SAFETY: the caller's element, and this sink's account.
        unsafe {
            let upstream: f64 = self.upstream.add(at).read().into();
            self.result.add(at).write(T::zeroed());
            let credit = |account: &mut Account| {
                account.1.latest += upstream;
                self.pay(account);
            };
            if self.exclusive {
                credit(account);
            }
            let Account(leader, share) = account;
            if let Some(leader) = leader {
                *leader = select_unpredictable(is_record, at, *leader);
            } else {
                rarely();
                (*leader, share.earlier) = (is_record.then_some(at), share.latest);
            }
            // A choice between two floats would be compiled to a branch.
            let kept = black_box(u64::from(is_record).wrapping_sub(1));
            share.latest = f64::from_bits(share.latest.to_bits() & kept);
            if !self.exclusive {
                credit(account);
            }
        }
    }

    #[inline(always)]
    fn finish(account: Account) -> Share {
        account.1
    }
}
