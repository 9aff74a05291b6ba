//! One pass of an operator over a scan's tiles.

use std::ops::Range;

use super::cuts::{Cuts, Piece};
use super::heads::Heads;
use super::kernel::{CUT_PLANE, EXTRA_PLANES, Folds, INDEX_PLANE, Kernel};
use super::operand::Operand;
use super::spot::{FACTORS, HEADS, NOTES, RESULT, SECOND, Settings, UPSTREAM, VALUES};
use super::tile::Sweep;
use crate::cpu::fetch::Fetcher;
use crate::cpu::lanes::LANES;
use crate::cpu::planes::Planes;
use crate::cpu::schedule::Turn;
use crate::cpu::staging::Scratch;
use crate::cpu::strided::{Direction, Window};
use crate::cpu::workspace::Workspace;

/// The states at one end of the scans.
pub enum Edge {
    Values(Operand),
    /// The first plane, how far apart they lie, and how many there are.
    Carry(Operand, usize, usize),
}

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub cuts: &'a Cuts,
    pub kernel: Kernel,
    pub settings: Settings,
    /// For the windows of values, factors and the upstream gradient.
    pub inputs: [Option<&'a Operand>; 3],
    pub outputs: [Option<&'a Operand>; 2],
    pub heads: Option<&'a Heads<'a>>,
    pub start: Option<&'a Edge>,
    pub end: Option<&'a Edge>,
}

/// What a gradient adds to its passes.
pub trait Hooks: Sync {
    /// Runs once the tile's inputs are read.
    fn prepare(
        &self,
        _: Turn,
        _: &Piece,
        _: &mut Sweep,
        _notes: &mut Scratch,
        _spare: &mut Planes,
    ) {
    }

    /// Sees the states before the tile.
    fn observe(&self, _: Turn, _: &Piece, _states: &mut Planes) {}
}

impl Hooks for () {}

impl Pass<'_> {
    /// # Safety
    /// The operands follow the cuts' plan, and have the kernel's types. None overlaps an output,
    /// except that the values may be the result.
    pub unsafe fn run(&self, hooks: &dyn Hooks) {
        let Cuts { split, schedule, .. } = *self.cuts;
        let writes = self.outputs.iter().any(Option::is_some);
        let in_scan_order = |turn: Turn| Turn {
            place: if self.kernel.backward { schedule.places - 1 - turn.place } else { turn.place },
            ..turn
        };
        // SAFETY: each piece is given to one thread, and the planes are sized for it.
        schedule.run(&|turns,
                       Workspace {
                           inputs, outputs, edge, states, spare_states, carry, ..
                       }| unsafe {
            let mut next = turns.first();
            while let Some(turn) = next {
                let piece = &self.cuts.piece(in_scan_order(turn));
                let (is_first, is_last) = (turn.place == 0, turn.place + 1 == schedule.places);
                let tile = &mut self.tile(piece);
                self.read(piece, inputs, tile);
                hooks.prepare(in_scan_order(turn), piece, tile, &mut inputs[NOTES], spare_states);

                if split {
                    for planes in [&mut *spare_states, &mut *states] {
                        self.clear(planes, piece);
                    }
                    tile.skipped = tile.rows_cut_off(self.kernel.backward);
                    self.fetch(piece, &self.outputs, &mut tile.fetcher);
                    (self.kernel.total)(tile, spare_states.raw());
                    tile.skipped = 0;
                    turns.relay(turn, carry, |carry| {
                        if is_first {
                            self.begin(&piece.columns, carry, edge);
                        }
                        (self.kernel.fold)(Folds {
                            width: piece.columns.len(),
                            folds: piece.folds,
                            carry: carry.raw(),
                            totals: spare_states.raw(),
                            starts: states.raw(),
                            segmented: self.heads.is_some(),
                        });
                        if is_last {
                            self.finish(&piece.columns, carry, edge);
                        }
                    });
                } else {
                    tile.keeps_states = !is_last || self.end.is_some();
                    // Short scans would spend much of their time on filling the planes.
                    if is_first && writes && self.start.is_none() {
                        self.start_afresh(tile, states);
                    } else if is_first {
                        self.begin(&piece.columns, states, edge);
                    }
                }
                hooks.observe(turn, piece, states);

                let drawn = self.cuts.fetches.then(|| turns.after(turn));
                let upcoming = drawn.flatten().map(|turn| self.cuts.piece(in_scan_order(turn)));
                tile.fetcher.clear();
                if let Some(piece) = &upcoming {
                    self.fetch(piece, &self.inputs, &mut tile.fetcher);
                    self.fetch(piece, &[self.heads.and_then(Heads::flags)], &mut tile.fetcher);
                    self.fetch(piece, if split { &[] } else { &self.outputs }, &mut tile.fetcher);
                }
                if writes {
                    // A staged input gives way to the result, which keeps the scratch small.
                    let spent = if self.kernel.backward { UPSTREAM } else { VALUES };
                    let [first, second] = outputs;
                    let varies = self.inputs[spent].is_some_and(Operand::varies_along_axis);
                    let scratch = [
                        if varies && tile.columns.is_multiple_of(LANES) {
                            &mut inputs[spent]
                        } else {
                            first
                        },
                        second,
                    ];
                    self.write(piece, tile, scratch, states, split.then_some(spare_states));
                } else if !split && !is_last {
                    (self.kernel.total)(tile, states.raw());
                }
                if !split && is_last {
                    self.finish(&piece.columns, states, edge);
                }
                next = drawn.unwrap_or_else(|| turns.after(turn));
            }
        });
    }

    #[inline(always)]
    fn tile(&self, piece: &Piece) -> Sweep {
        let is_fresh = piece.first_row == 0 && self.start.is_none();
        Sweep {
            windows: [[Window::NONE; _]; 2],
            rows: piece.rows,
            skipped: 0,
            from_identity: false,
            keeps_states: true,
            is_mild: false,
            first_index: (piece.folds == 1).then(|| self.index_of(piece.first_row)),
            columns: piece.width(),
            batch: self.cuts.batch,
            fresh: if is_fresh { piece.columns.len() } else { 0 },
            settings: self.settings,
            fetcher: Fetcher::default(),
        }
    }

    unsafe fn read(&self, piece: &Piece, scratch: &mut [Scratch], tile: &mut Sweep) {
        // SAFETY: the caller's piece.
        unsafe {
            for (window, input) in self.inputs.iter().enumerate() {
                if let Some(input) = input {
                    tile.set(window, input.read(piece, &mut scratch[window]));
                }
            }
            if let Some(heads) = self.heads {
                tile.set(HEADS, [heads.read(piece, &mut scratch[HEADS]); 2]);
            }
        }
        // A product's values are its factors.
        if self.inputs[FACTORS].is_none() {
            tile.set(FACTORS, tile.windows.map(|windows| windows[VALUES]));
        }
    }

    unsafe fn write(
        &self,
        piece: &Piece,
        tile: &mut Sweep,
        mut scratch: [&mut Scratch; 2],
        states: &mut Planes,
        ends: Option<&mut Planes>,
    ) {
        for ((output, scratch), window) in
            self.outputs.iter().zip(&mut scratch).zip([RESULT, SECOND])
        {
            if let Some(output) = output {
                tile.set(window, output.open(piece, scratch));
            }
        }
        // SAFETY: the caller's piece and planes.
        unsafe {
            (self.kernel.scan)(tile, states.raw());
            // A fold ends on exactly what the next starts from, so exclusive outputs match.
            if let Some(ends) = ends.filter(|_| !self.kernel.backward && !self.settings.exclusive) {
                (self.kernel.show)(tile, piece.rows - 1, ends.raw());
            }
            for (output, scratch) in self.outputs.iter().zip(scratch) {
                output.inspect(|output| output.commit(piece, scratch));
            }
        }
    }

    fn fetch(&self, piece: &Piece, operands: &[Option<&Operand>], fetcher: &mut Fetcher) {
        if self.cuts.fetches {
            operands.iter().flatten().for_each(|operand| operand.fetch(piece, fetcher));
        }
    }

    /// Sets the piece's states to the identity.
    pub fn clear(&self, states: &mut Planes, piece: &Piece) {
        let parts = self.kernel.identity.len();
        states.reset(parts + EXTRA_PLANES, piece.width());
        for (plane, &part) in self.kernel.identity.iter().enumerate() {
            states.plane(plane).fill(part);
        }
        if self.heads.is_some() {
            states.plane(parts + CUT_PLANE).fill(0.0);
        }
        if self.kernel.indexed && piece.folds > 1 {
            let indices = &mut states.plane(parts + INDEX_PLANE)[..piece.width()];
            for (fold, indices) in indices.chunks_mut(piece.columns.len()).enumerate() {
                let index = self.index_of(piece.first_row + fold * piece.fold_rows);
                indices.fill(f64::from_bits(index as u64));
            }
        }
    }

    /// Has the tile's next sweep start from the identity, without filling the planes.
    pub fn start_afresh(&self, tile: &mut Sweep, states: &mut Planes) {
        states.reset(self.kernel.identity.len() + EXTRA_PLANES, tile.columns);
        tile.from_identity = true;
    }

    fn index_of(&self, row: usize) -> i64 {
        (if self.settings.reverse { self.cuts.length.wrapping_sub(row + 1) } else { row }) as i64
    }

    /// Makes states of the values in one row of a window.
    ///
    /// # Safety
    /// The windows hold the piece's width.
    pub unsafe fn adopt(&self, values: [Window; 2], piece: &Piece, states: &mut Planes) {
        // They are a step from the identity, taken one row before the first.
        let row = Piece::row(
            0..piece.width(),
            if self.settings.reverse { self.cuts.length } else { usize::MAX },
        );
        let tile = &mut self.tile(&row);
        tile.set(VALUES, values);
        tile.set(FACTORS, values);
        self.start_afresh(tile, states);
        // SAFETY: the caller's promise.
        unsafe { (self.kernel.total)(tile, states.raw()) };
    }

    /// Sets `states` to what precedes these scans.
    ///
    /// # Safety
    /// The columns lie within the plan.
    pub unsafe fn begin(&self, columns: &Range<usize>, states: &mut Planes, scratch: &mut Scratch) {
        let row = &Piece::row(columns.clone(), 0);
        // SAFETY: the caller's promise, and each plane has room for the row.
        unsafe {
            match self.start {
                None => self.clear(states, row),
                Some(Edge::Values(values)) => self.adopt(values.read(row, scratch), row, states),
                Some(Edge::Carry(first, apart, planes)) => {
                    self.clear(states, row);
                    for plane in 0..*planes {
                        first.moved(plane * apart).copy(
                            Direction::Gather,
                            row,
                            window_on(states, plane),
                        );
                    }
                }
            }
        }
    }

    /// Hands over the states after these scans.
    unsafe fn finish(&self, columns: &Range<usize>, states: &mut Planes, scratch: &mut Scratch) {
        let (row, raw) = (&Piece::row(columns.clone(), 0), states.raw());
        // SAFETY: the columns lie within the plan, and each plane holds the row.
        unsafe {
            match self.end {
                None => {}
                Some(Edge::Values(values)) => {
                    let tile = &mut self.tile(row);
                    tile.set(RESULT, values.open(row, scratch));
                    (self.kernel.show)(tile, 0, raw);
                    values.commit(row, scratch);
                }
                Some(Edge::Carry(first, apart, planes)) => {
                    (self.kernel.fold)(Folds {
                        width: columns.len(),
                        folds: 0,
                        carry: raw,
                        totals: raw,
                        starts: raw,
                        segmented: false,
                    });
                    let closed = self.heads.map_or(&[][..], |heads| {
                        let after =
                            heads.read(&Piece::row(columns.clone(), self.cuts.length), scratch);
                        std::slice::from_raw_parts(after.start, columns.len())
                    });
                    for (plane, &seed) in self.kernel.seed[..*planes].iter().enumerate() {
                        let parts = states.plane(plane).iter_mut().zip(closed);
                        parts
                            .filter(|(_, closed)| **closed != 0)
                            .for_each(|(part, _)| *part = seed);
                        first.moved(plane * apart).copy(
                            Direction::Scatter,
                            row,
                            window_on(states, plane),
                        );
                    }
                }
            }
        }
    }
}

fn window_on(states: &mut Planes, plane: usize) -> Window {
    Window { start: states.plane(plane).as_mut_ptr().cast(), pitch: 0 }
}
