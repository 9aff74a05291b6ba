//! Sums, products and extrema of a matrix with 1, 2 or 4 columns, and no segments or carry. They
//! can be scanned along memory, which saves the sweep's transposing.

use super::network_loop::{Kernel, States, Stretch, TOTALS_GRAIN};
use super::spot::{RESULT, SECOND, Settings, UPSTREAM, VALUES};
use super::{ops, records};
use crate::Result;
use crate::array::RawView;
use crate::cpu::level::{MIN_STREAMED_BYTES, is_avx2};
use crate::cpu::schedule::{Schedule, Turn, threads_for};
use crate::cpu::staging::{Array, Pitch, Scratch};
use crate::cpu::strided::Tile;
use crate::cpu::workspace::{Shared, Workspace};
use crate::job::{Job, ScanOptions, input, output};
use crate::kind::{DType, ScanOp};
use crate::plan::{Matrix, ScanPlan};

/// A tile stays in the L2 cache between finding its totals and scanning it.
const TILE_BYTES: usize = 128 << 10;

/// Shorter scans have records in too many blocks, and several of them are better swept.
const MIN_RECORD_ROWS: usize = 512;

struct Network<'a> {
    plan: &'a ScanPlan<'a>,
    kernel: Kernel,
    settings: Settings,
    dtype: DType,
    values: Side<'a>,
    upstream: Option<Side<'a>>,
    result: Side<'a>,
    indices: Option<Side<'a>>,
    /// These fix how results are grouped, so they depend on sizes alone.
    tile_rows: usize,
    chain_rows: usize,
}

/// An input or an output, as the plan's matrix.
struct Side<'a>(&'a RawView<'a>, Matrix);

// SAFETY: threads share it to work on different tiles.
unsafe impl Sync for Side<'_> {}

impl Side<'_> {
    fn array(&self, computed: DType) -> Array<'_> {
        Array::new(self.0, &self.1, computed)
    }
}

/// From so many elements on, the sweep's transposing can pay for setting it up.
const MIN_SWEPT_ELEMENTS: usize = 8192;

#[inline]
fn suits(op: ScanOp, dtype: DType, rows: usize, columns: usize, length: usize) -> bool {
    matches!(columns, 1 | 2 | 4)
        && match op {
            ScanOp::Max | ScanOp::Min => {
                length >= MIN_RECORD_ROWS || rows * columns <= MIN_RECORD_ROWS
            }
            ScanOp::Sum if columns == 4 => true,
            _ if dtype.is_complex() => rows * columns < MIN_SWEPT_ELEMENTS,
            _ => rows * columns < MIN_SWEPT_ELEMENTS || dtype.size() > 4 || !is_avx2(),
        }
}

/// Like [`run`], for one row-major tile, where planning would take most of the call.
///
/// # Safety
/// As for [`crate::cpu::run`].
#[inline]
pub unsafe fn run_small(job: Job, options: ScanOptions) -> bool {
    let ((values, result), (outer, inner)) =
        (job.values_and_result(), job.shape.split_at(options.axis + 1));
    let (rows, columns): (usize, usize) = (outer.iter().product(), inner.iter().product());
    let is_dense = |array: &RawView| array.dtype == job.dtype && array.layout.fills(job.shape);
    let is_small = suits(options.op, job.dtype, rows, columns, job.shape[options.axis])
        && rows * columns * job.dtype.size() <= TILE_BYTES
        && job.output(output::SECOND).is_none();
    let Some(kernel) = ops::network(options.op, job.dtype, false)
        .filter(|_| is_small && is_dense(values) && is_dense(result))
    else {
        return false;
    };
    let stretch = &mut Stretch::new(
        rows,
        columns,
        job.shape[options.axis],
        Settings::new(options, job.dtype),
    );
    (stretch.windows[VALUES].start, stretch.windows[RESULT].start, stretch.writes) =
        (values.host_origin(), result.origin, true);
    // SAFETY: both windows are dense, and hold the tile.
    unsafe { (kernel.scan)(stretch) };
    true
}

/// False, with nothing done, if this is not such a scan.
///
/// # Safety
/// As for [`crate::cpu::run`].
pub unsafe fn run(job: Job, plan: &ScanPlan, options: ScanOptions, dtype: DType) -> bool {
    let kernel = ops::network(options.op, dtype, job.output(output::SECOND).is_some());
    let Some(network) = &Network::new(job, plan, options, dtype, kernel) else { return false };
    // SAFETY: the caller's promise.
    unsafe { network.run(&|_, _| {}) };
    true
}

/// The same for a gradient.
///
/// # Safety
/// As for [`crate::cpu::run`].
pub unsafe fn run_gradient(
    job: Job,
    plan: &ScanPlan,
    options: ScanOptions,
    dtype: DType,
) -> Result<bool> {
    let kernel = ops::network_gradient(options.op, dtype);
    let Some(network) = &Network::new(job, plan, options, dtype, kernel) else { return Ok(false) };
    let Schedule { chains, places, .. } = network.schedule();
    if places == 1 {
        // SAFETY: the caller's promise.
        unsafe { network.run(&|_, _| {}) };
        return Ok(true);
    }
    let totals = Shared::<States>::new(job.op, chains * places)?;
    let slot = |turn: Turn| totals.at(turn.chain * places + turn.place);
    // SAFETY: the caller's promise. Each tile writes a slot of its own, and all are read afterwards.
    unsafe {
        network.run(&|turn, totals| slot(turn).write(*totals));
        network.join_shares(|turn| slot(turn).read());
    }
    Ok(true)
}

impl<'a> Network<'a> {
    #[inline(always)]
    fn new(
        job: Job<'a>,
        plan: &'a ScanPlan,
        options: ScanOptions,
        dtype: DType,
        kernel: Option<Kernel>,
    ) -> Option<Self> {
        let length = plan.length;
        let kernel =
            kernel.filter(|_| suits(options.op, dtype, plan.rows, plan.columns, length))?;
        let most_rows = (TILE_BYTES >> (plan.columns * dtype.size()).ilog2()).max(TOTALS_GRAIN);
        let tile_rows = if plan.rows <= most_rows {
            plan.rows
        } else if length <= most_rows {
            most_rows / length * length
        } else {
            most_rows
        };
        let (values, result) = job.values_and_result();
        let operand = |view: &'a RawView| Side(view, plan.matrix(&view.layout));
        Some(Self {
            plan,
            kernel,
            settings: Settings::new(options, dtype),
            dtype,
            values: operand(values),
            upstream: job.input(input::UPSTREAM).map(operand),
            result: operand(result),
            indices: job.output(output::SECOND).map(operand),
            tile_rows,
            chain_rows: tile_rows.max(length),
        })
    }

    fn schedule(&self) -> Schedule {
        let ScanPlan { rows, columns, .. } = *self.plan;
        let extra =
            self.indices.iter().chain(&self.upstream).map(|Side(view, _)| view.dtype.size());
        Schedule::relayable(
            threads_for(rows * columns * (self.dtype.size() + extra.sum::<usize>())),
            rows.div_ceil(self.chain_rows),
            self.chain_rows.div_ceil(self.tile_rows),
        )
    }

    /// When threads share a chain, one finds a tile's totals, hands the carry on, then scans the
    /// tile from its cache while it fetches its next. `observe` sees what that scan leaves.
    unsafe fn run(&self, observe: &(dyn Fn(Turn, &States) + Sync)) {
        let (schedule, kernel, dtype) = (self.schedule(), self.kernel, self.dtype);
        let (input, output) = (self.values.array(dtype), self.result.array(dtype));
        let upstream = self.upstream.as_ref().map(|upstream| upstream.array(dtype));
        let indices = self.indices.as_ref().map(|indices| indices.array(DType::I64));
        let bytes = self.plan.rows * self.plan.columns * dtype.size();
        let streams = kernel.streams && bytes >= MIN_STREAMED_BYTES && output.stored == dtype;
        // SAFETY: each tile lies within the plan, and is given to one thread.
        schedule.run(
            &|turns, Workspace { inputs, outputs: [first, second], carry: own, .. }| unsafe {
                let (mut next, mut carry) = (turns.first(), None);
                while let Some(turn) = next {
                    let (tile, is_last) = (&self.tile(turn), turn.place + 1 == schedule.places);
                    let stretch = &mut self.stretch(tile);
                    stretch.windows[VALUES] = input.read(tile, Pitch::Dense, &mut inputs[VALUES]);
                    let in_output = output.in_place(tile, Pitch::Dense);
                    stretch.streams = streams
                        && in_output
                            .is_some_and(|window| window.start != stretch.windows[VALUES].start)
                        && indices
                            .is_none_or(|indices| indices.in_place(tile, Pitch::Dense).is_some());
                    if schedule.relays {
                        if !is_last {
                            stretch.upcoming = in_output.filter(|_| !stretch.streams);
                            (kernel.scan)(stretch);
                        }
                        turns.relay(turn, own, |baton| {
                            let lines = baton.lines();
                            carry = (turn.place > 0).then_some(*lines);
                            *lines = (kernel.advance)(carry, stretch.totals);
                        });
                    }
                    let upcoming = schedule.relays.then(|| turns.after(turn));
                    stretch.upcoming = upcoming
                        .flatten()
                        .and_then(|turn| input.in_place(&self.tile(turn), Pitch::Dense));
                    stretch.carry = carry.filter(|_| turn.place > 0);
                    if let Some(upstream) = upstream {
                        stretch.windows[UPSTREAM] =
                            upstream.read(tile, Pitch::Dense, &mut inputs[UPSTREAM]);
                    }
                    output.write(tile, Pitch::Dense, first, |window| {
                        (stretch.windows[RESULT], stretch.writes) = (window, true);
                        let Some(indices) = indices else { return (kernel.scan)(stretch) };
                        indices.write(tile, Pitch::Dense, second, |window| {
                            stretch.windows[SECOND] = window;
                            (kernel.scan)(stretch);
                        });
                    });
                    observe(turn, &stretch.totals);
                    if !schedule.relays && !is_last {
                        carry = Some((kernel.advance)(stretch.carry, stretch.totals));
                    }
                    next = upcoming.unwrap_or_else(|| turns.after(turn));
                }
            },
        );
    }

    /// Gives each tile's last record its shares of the gradient from later tiles.
    unsafe fn join_shares(&self, totals: impl Fn(Turn) -> States) {
        let (Schedule { chains, places, .. }, scratch) = (self.schedule(), &mut Scratch::default());
        let result = self.result.array(DType::F64);
        for (chain, column) in
            (0..chains).flat_map(|chain| (0..self.plan.columns).map(move |column| (chain, column)))
        {
            let mut write = |index: i64, sum: f64| {
                let row = chain * self.chain_rows + index as usize;
                let tile = &Tile { rows: row..row + 1, columns: column..column + 1 };
                // SAFETY: a record is an element of the plan, and the window holds one f64.
                unsafe {
                    result.write(tile, Pitch::Dense, scratch, |window| {
                        window.start.cast::<f64>().write(sum)
                    })
                };
            };
            let ends = |place| records::ends(&totals(Turn { chain, place }), column);
            let (mut leader, records::Share { latest: mut sum, .. }) = ends(0);
            for (latest, share) in (1..places).map(ends) {
                if latest != leader {
                    write(leader, sum + share.earlier);
                    (leader, sum) = (latest, 0.0);
                }
                sum += share.latest;
            }
            write(leader, sum);
        }
    }

    /// `place` counts in scan order.
    #[inline]
    fn tile(&self, Turn { chain, place }: Turn) -> Tile {
        let top = chain * self.chain_rows;
        let height = self.chain_rows.min(self.plan.rows - top);
        let (start, end) = (place * self.tile_rows, ((place + 1) * self.tile_rows).min(height));
        let (start, end) =
            if self.settings.reverse { (height - end, height - start) } else { (start, end) };
        Tile { rows: top + start..top + end, columns: 0..self.plan.columns }
    }

    #[inline]
    fn stretch(&self, Tile { rows, columns }: &Tile) -> Stretch {
        let length = self.plan.length.min(rows.len());
        let first_index = rows.start % self.chain_rows;
        Stretch { first_index, ..Stretch::new(rows.len(), columns.len(), length, self.settings) }
    }
}
