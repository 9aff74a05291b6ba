//! An operator's loops for the sweep, with its types erased.

use fearless_simd::prelude::*;

use super::ops::Operator;
use super::sweep::sweep;
use super::tile::Sweep;
use crate::cpu::lanes::{LANES, Lanes};
use crate::cpu::level::with_simd;
use crate::cpu::planes::RawPlanes;

/// After a state's own planes: whether a segment began in the column, and its first row's index.
pub const CUT_PLANE: usize = 0;
pub const INDEX_PLANE: usize = 1;
pub const EXTRA_PLANES: usize = 2;

/// The states of a tile whose columns are `folds` consecutive stretches of `width` scans.
pub struct Folds {
    pub width: usize,
    pub folds: usize,
    /// Moves from before the tile to after it.
    pub carry: RawPlanes,
    /// Each stretch's own total, which a forward scan replaces by the state after it.
    pub totals: RawPlanes,
    /// Receives the state before each stretch.
    pub starts: RawPlanes,
    pub segmented: bool,
}

/// The windows must hold the tile, an output's being the same as the values' or apart from all
/// others, and the planes must hold its columns.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub identity: &'static [f64],
    pub seed: &'static [f64],
    pub indexed: bool,
    pub backward: bool,
    /// Moves states down the tile.
    pub total: unsafe fn(&mut Sweep, RawPlanes),
    /// The same, writing outputs on the way.
    pub scan: unsafe fn(&mut Sweep, RawPlanes),
    /// Writes states as the outputs of one row.
    pub show: unsafe fn(&Sweep, usize, RawPlanes),
    pub fold: unsafe fn(Folds),
}

impl Kernel {
    pub fn of<Op: Operator<N>, const N: usize>() -> Self {
        Self {
            identity: const { &Op::IDENTITY },
            seed: const { &Op::SEED },
            indexed: Op::INDEXED,
            backward: Op::BACKWARD,
            total: sweep::<Op, N, false>,
            scan: sweep::<Op, N, true>,
            show: show::<Op, N>,
            fold: fold::<Op, N>,
        }
    }
}

unsafe fn show<Op: Operator<N>, const N: usize>(tile: &Sweep, row: usize, states: RawPlanes) {
    with_simd!(simd => for column in (0..tile.columns).step_by(LANES) {
        // SAFETY: the caller's row, and the tile's columns.
        unsafe { Op::store(&tile.spot(simd, row, column), states.load(simd, column)) };
    });
}

/// With no folds, it only settles the carry.
unsafe fn fold<Op: Operator<N>, const N: usize>(
    Folds { width, folds, carry, totals, starts, segmented }: Folds,
) {
    // SAFETY: the planes hold `folds` times `width` columns, and the carry `width`.
    with_simd!(simd => unsafe {
        for first in (0..width).step_by(LANES) {
            let mut state = Op::settle(carry.load(simd, first));
            for turn in 0..folds {
                let column = if Op::BACKWARD { folds - 1 - turn } else { turn } * width + first;
                starts.store(column, width - first, state);
                if segmented {
                    let cut = totals.from(N + CUT_PLANE).load::<_, 1>(simd, column).0[0].to_bits().simd_ne(0);
                    state = Lanes::select(cut, Lanes::splat(simd, Op::IDENTITY), state);
                }
                state = Op::combine(state, totals.load(simd, column));
                if !Op::BACKWARD {
                    totals.store(column, width - first, state);
                }
            }
            carry.store(first, LANES, state);
        }
    });
}
