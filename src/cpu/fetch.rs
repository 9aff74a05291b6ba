//! Brings the next tile into the cache a little at a time, while this one is worked on.

use super::level::prefetch;

const LINE: usize = 64;
/// Lines asked for at once.
const BURST: usize = 4;

/// `count` stretches of memory, `stride` bytes apart.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub start: *const u8,
    pub bytes: usize,
    pub count: usize,
    pub stride: usize,
}

#[derive(Clone, Copy)]
struct Cursor {
    /// What is left, from the current stretch on.
    rest: Footprint,
    done: usize,
}

#[derive(Default)]
pub struct Fetcher {
    cursors: smallvec::SmallVec<[Cursor; 5]>,
    bursts: usize,
    steps_per_burst: usize,
    credit: usize,
}

impl Fetcher {
    pub fn add(&mut self, mut rest: Footprint) {
        let lead = rest.start.addr() % LINE;
        (rest.start, rest.bytes) = (rest.start.wrapping_sub(lead), rest.bytes + lead);
        self.bursts = self.bursts.max(rest.count * rest.bytes.div_ceil(BURST * LINE));
        self.cursors.push(Cursor { rest, done: 0 });
    }

    pub fn clear(&mut self) {
        self.cursors.clear();
        self.bursts = 0;
    }

    /// Spreads the fetching over so many steps of work.
    pub fn pace(&mut self, steps: usize) {
        self.steps_per_burst = steps.checked_div(self.bursts).map_or(usize::MAX, |n| n.max(1));
        self.credit = 0;
    }

    #[inline(always)]
    pub fn advance(&mut self, steps: usize) {
        self.credit += steps;
        while self.credit >= self.steps_per_burst {
            self.credit -= self.steps_per_burst;
            self.burst();
        }
    }

    #[inline(always)]
    fn burst(&mut self) {
        for Cursor { rest, done } in self.cursors.iter_mut().filter(|cursor| cursor.rest.count > 0)
        {
            for line in 0..BURST {
                prefetch(rest.start.wrapping_add(*done + line * LINE));
            }
            *done += BURST * LINE;
            if *done >= rest.bytes {
                (rest.start, rest.count, *done) =
                    (rest.start.wrapping_add(rest.stride), rest.count - 1, 0);
            }
        }
    }
}
