//! The SIMD loops that scan a dense stretch across a vector's lanes.
//!
//! Every output is `carry + local`, and the next tile's carry is exactly `carry + last local`. That
//! keeps sums ordered, and gives the same bits whether a tile's total was found ahead or on the way.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

use super::ops::Networked;
use super::spot::{RESULT, Settings, Spot, VALUES, Windows};
use crate::cpu::lanes::{LANES, Lanes, Line};
use crate::cpu::level::{FETCH_AHEAD, prefetch, with_simd};
use crate::cpu::parts::Parts;
use crate::cpu::strided::Window;

/// Scans of fewer elements share vectors with their neighbours.
const MIN_OWN_VECTORS: usize = 128;
/// Vectors between two settlings of a running state.
const SETTLE_EVERY: usize = 8;

/// The totals of a column are found fastest if its rows are a multiple of this.
pub const TOTALS_GRAIN: usize = LANES * LANES;

/// One vector of any operator's states.
pub type States = [Line; 3];

/// A tile whose windows are dense.
pub struct Stretch {
    pub windows: Windows,
    /// False to find only the totals.
    pub writes: bool,
    /// Whether the outputs may go past the cache.
    pub streams: bool,
    /// The tile that this thread needs next, to fetch meanwhile.
    pub upcoming: Option<Window>,
    pub rows: usize,
    pub columns: usize,
    /// Rows in each of the tile's scans. It divides `rows`.
    pub length: usize,
    /// Of its first row in memory, along the axis.
    pub first_index: usize,
    pub settings: Settings,
    /// What precedes a tile that continues a scan.
    pub carry: Option<States>,
    /// Receives the state of the tile's own elements.
    pub totals: States,
}

impl Stretch {
    #[inline(always)]
    pub fn new(rows: usize, columns: usize, length: usize, settings: Settings) -> Self {
        let (windows, totals) = ([Window::NONE; _], States::default());
        Self {
            windows,
            writes: false,
            streams: false,
            upcoming: None,
            rows,
            columns,
            length,
            first_index: 0,
            settings,
            carry: None,
            totals,
        }
    }
    #[inline(always)]
    fn spot<S: Simd>(&self, simd: S) -> Spot<S> {
        Spot { mirrored: self.settings.reverse, ..Spot::new(simd, self.windows, self.settings) }
    }

    /// Bytes from what a loop reads to what it should fetch: the same place in the upcoming tile,
    /// or else further along.
    pub fn fetch_distance(&self) -> isize {
        let along = if self.settings.reverse { -FETCH_AHEAD } else { FETCH_AHEAD };
        self.upcoming.map_or(along, |tile| {
            tile.start.addr().wrapping_sub(self.windows[VALUES].start.addr()) as isize
        })
    }
}

/// An operator's loops, with its types erased.
#[derive(Clone, Copy)]
pub struct Kernel {
    /// The windows must hold the tile, and be either the same or apart.
    pub scan: unsafe fn(&mut Stretch),
    /// Whether it does send outputs past the cache where it may.
    pub streams: bool,
    /// Moves a carry past a tile's totals.
    pub advance: fn(carry: Option<States>, totals: States) -> States,
}

impl Kernel {
    pub fn of<Op: Networked<N>, const N: usize>() -> Self {
        Self {
            scan: scan::<Op, N>,
            streams: false,
            advance: |carry, totals| {
                let Some(carry) = carry else { return totals };
                with_simd!(simd => pack(Op::settle(Op::combine(unpack(simd, &carry), unpack(simd, &totals)))))
            },
        }
    }
}

#[inline(always)]
fn unpack<S: Simd, const N: usize>(simd: S, states: &States) -> Lanes<S, N> {
    Lanes::from_fn(
        simd,
        #[inline(always)]
        |k| states[k].0.simd_into(simd),
    )
}

#[inline(always)]
fn pack<S: Simd, const N: usize>(lanes: Lanes<S, N>) -> States {
    let mut states = States::default();
    for (line, part) in states.iter_mut().zip(lanes.0) {
        line.0 = part.into();
    }
    states
}

/// Each loop is a function of its own: unoptimized, all of them in one overflow the stack.
unsafe fn scan<Op: Networked<N>, const N: usize>(work: &mut Stretch) {
    // SAFETY: the caller's promise.
    unsafe {
        match work.columns {
            2 => scan_packed::<Op, N, 2>(work),
            4 => scan_packed::<Op, N, 4>(work),
            _ if !work.writes && work.rows.is_multiple_of(TOTALS_GRAIN) => {
                with_simd!(simd => total_of_column::<_, Op, N>(simd, work))
            }
            _ => scan_packed::<Op, N, 1>(work),
        }
    }
}

unsafe fn scan_packed<Op: Networked<N>, const N: usize, const WIDTH: usize>(work: &mut Stretch) {
    let (count, period) = (work.rows * WIDTH, work.length * WIDTH);
    // SAFETY: each stretch lies within the dense windows.
    unsafe {
        if period < count && period < MIN_OWN_VECTORS {
            return with_simd!(simd => scan_stretch::<_, Op, N, WIDTH, true>(simd, work, 0, count));
        }
        with_simd!(simd => {
            let mut start = 0;
            while start < count {
                let first = if work.settings.reverse { count - start - period } else { start };
                scan_stretch::<_, Op, N, WIDTH, false>(simd, work, first, period);
                start += period;
            }
        });
    }
}

/// The lanes whose scan began at least `distance(lane)` elements back.
#[inline(always)]
fn reaches<S: Simd>(position: f64x8<S>, distance: impl Fn(usize) -> Option<usize>) -> mask64x8<S> {
    position.simd_ge(f64x8::from_fn(
        position.simd,
        #[inline(always)]
        |lane| distance(lane).map_or(f64::INFINITY, |d| d as f64),
    ))
}

/// One level of a Sklansky network: the upper half of each pair of blocks takes in the lower's last
/// row. Unlike other networks it adds one value to all that follow, so it keeps sums ordered.
#[inline(always)]
fn sklansky<S: Simd, Op: Networked<N>, const N: usize, const WIDTH: usize, const BLOCK: usize>(
    states: Lanes<S, N>,
    position: f64x8<S>,
) -> Lanes<S, N> {
    if BLOCK < WIDTH {
        return states;
    }
    let source = |lane: usize| (lane | BLOCK) / BLOCK * BLOCK - WIDTH + lane % WIDTH;
    let joins = reaches(position, |lane| (lane & BLOCK != 0).then(|| lane - source(lane)));
    Lanes::select(joins, Op::combine(states.permute(source), states), states)
}

#[inline(always)]
fn scan_lanes<S: Simd, Op: Networked<N>, const N: usize, const WIDTH: usize>(
    states: Lanes<S, N>,
    position: f64x8<S>,
) -> Lanes<S, N> {
    let pairs = sklansky::<S, Op, N, WIDTH, 1>(states, position);
    sklansky::<S, Op, N, WIDTH, 4>(sklansky::<S, Op, N, WIDTH, 2>(pairs, position), position)
}

/// Scans `count` contiguous elements. With `RESTARTS`, a new scan begins every `work.length` rows.
#[inline(always)]
unsafe fn scan_stretch<
    S: Simd,
    Op: Networked<N>,
    const N: usize,
    const WIDTH: usize,
    const RESTARTS: bool,
>(
    simd: S,
    work: &mut Stretch,
    start: usize,
    count: usize,
) {
    let (Settings { exclusive, reverse, .. }, writes) = (work.settings, work.writes);
    let (identity, seed) = (Lanes::splat(simd, Op::IDENTITY), Lanes::splat(simd, Op::SEED));
    let (carry, mut previous) = match &work.carry {
        Some(lines) => (unpack(simd, lines), unpack(simd, lines)),
        None => (identity, seed),
    };
    let last_row = |lane| LANES - WIDTH + lane % WIDTH;

    // How far into its scan each lane is.
    let period = (work.length * WIDTH) as u32;
    let (mut position, mut stride) = (f64x8::splat(simd, LANES as f64), 0.0);
    if RESTARTS {
        position = f64x8::from_fn(simd, |lane| f64::from(lane as u32 % period));
        stride = f64::from(LANES as u32 % period);
    }

    let (ahead, origin, mut running) = (work.fetch_distance(), work.spot(simd), identity);
    // A macro, so that the loop over whole vectors has no branches that only the rest need.
    macro_rules! scan_vector {
        ($vector:expr, $count:expr, $writes:expr) => {{
            let (done, lanes): (usize, usize) = ($vector * LANES, $count);
            let column = start + if reverse { count - done - lanes } else { done };
            let at = Spot { column: column as isize, count: lanes, ..origin };
            prefetch(at.address::<Op::Element>(VALUES).wrapping_byte_offset(ahead));
            // SAFETY: the spot is within the stretch.
            let mut parts = unsafe { at.read::<Op::Element, N>(VALUES) };
            if lanes < LANES {
                let padding = f64x8::from_fn(simd, |lane| lane as f64).simd_ge(lanes as f64);
                parts = Lanes::select(padding, identity, parts);
            }
            let mut states = scan_lanes::<S, Op, N, WIDTH>(parts, position);
            if !Op::is_exact(states) {
                states = scan_lanes::<S, Op, N, WIDTH>(Op::load(parts), position);
            }

            let mut shown = Op::combine(running, states);
            if RESTARTS {
                let continues = reaches(position, |lane| Some(lane / WIDTH * WIDTH + WIDTH));
                shown = Lanes::select(continues, shown, states);
                running = shown.permute(last_row);
            } else {
                // The same bits as permuting `shown`, with the permutation off the critical path.
                running = Op::combine(running, states.permute(last_row));
                shown = Op::combine(carry, shown);
            }
            if ($vector + 1).is_multiple_of(SETTLE_EVERY) {
                running = Op::settle(running);
            }
            if $writes {
                if exclusive {
                    (shown, previous) = (previous.shift_into::<WIDTH>(shown), shown);
                    if RESTARTS {
                        shown = Lanes::select(reaches(position, |_| Some(WIDTH)), shown, seed);
                    }
                }
                // SAFETY: as for reading it.
                unsafe { at.write::<Op::Element, N>(RESULT, Op::store(shown)) };
            }
            if RESTARTS {
                position += stride;
                position = position
                    .simd_ge(f64::from(period))
                    .select(position - f64::from(period), position);
            }
        }};
    }
    let whole = if writes { count / LANES } else { 0 };
    for vector in 0..whole {
        scan_vector!(vector, LANES, true);
    }
    for vector in whole..count.div_ceil(LANES) {
        scan_vector!(vector, LANES.min(count - vector * LANES), writes);
    }
    work.totals = pack(Op::settle(running));
}

/// The totals of eight vectors, a lane each, and whether every product on the way was exact. The last
/// lane of the network is a tree of neighbouring pairs, which the vectors can climb together.
#[inline(always)]
fn climb<S: Simd, Op: Networked<N>, const N: usize>(
    mut level: [Lanes<S, N>; LANES],
) -> (Lanes<S, N>, bool) {
    let mut exact = true;
    for pairs in [4, 2, 1] {
        for i in 0..pairs {
            let (even, odd) = level[2 * i].unzip(level[2 * i + 1]);
            level[i] = Op::combine(even, odd);
            // Four widened numbers cannot leave the range of f64.
            exact &= Op::Element::WIDENED && pairs > 1 || Op::is_exact(level[i]);
        }
    }
    (level[0], exact)
}

/// The totals that `scan_stretch` would find for one column, to the bit.
#[inline(always)]
unsafe fn total_of_column<S: Simd, Op: Networked<N>, const N: usize>(simd: S, work: &mut Stretch) {
    let (ahead, mut at) = (work.fetch_distance(), work.spot(simd));
    let step = if at.mirrored { -(LANES as isize) } else { LANES as isize };
    at.column = if at.mirrored { (work.rows - LANES) as isize } else { 0 };
    let mut running = Lanes::splat(simd, Op::IDENTITY);
    for _ in 0..work.rows / TOTALS_GRAIN {
        let mut vectors = [running; LANES];
        for parts in &mut vectors {
            prefetch(at.address::<Op::Element>(VALUES).wrapping_byte_offset(ahead));
            // SAFETY: the rows are a whole number of blocks.
            *parts = unsafe { at.read::<Op::Element, N>(VALUES) };
            at.column += step;
        }
        let (mut totals, exact) = climb::<S, Op, N>(vectors);
        if !exact {
            for parts in &mut vectors {
                *parts = Op::load(*parts);
            }
            totals = climb::<S, Op, N>(vectors).0;
        }
        for vector in 0..SETTLE_EVERY {
            running = Op::combine(running, totals.permute(|_| vector));
        }
        running = Op::settle(running);
    }
    work.totals = pack(Op::settle(running));
}
