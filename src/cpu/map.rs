//! Cuts an elementwise op into tiles and shares them among threads.

use std::mem::MaybeUninit;
use std::slice;

use smallvec::SmallVec;

use super::map_logarithms::Logarithms;
use super::map_loop::{ARGUMENT, Batch, Kernel, Operands, repeat};
use super::map_ops::Settings;
use super::map_small;
use super::schedule::{Schedule, threads_for};
use super::staging::{Array, Pitch};
use super::strided::{Direction, Tile};
use super::sums::{Summed, add_each};
use super::workspace::{Shared, Workspace};
use crate::Result;
use crate::job::{Job, MapOptions};
use crate::kind::{MAP_INPUTS, MAP_OUTPUTS, MapOp};
use crate::plan::{Dim, MapPlan, Matrix, Tiles};

/// A tile is worked through in steps, whose scratch stays in the L1 cache.
pub const STEP_BYTES: usize = 8 << 10;
/// A transposed operand needs long runs both ways.
const TRANSPOSED_STEP: (usize, usize) = (128, 144);
/// What a thread takes at a time.
pub const TILE_BYTES: usize = 128 << 10;
/// Keeps the partial sums of columns small beside the terms.
const MIN_SUMMED_ROWS: usize = 256;

/// A shorter run saves less than its own call of the loop costs.
const MIN_RUN: usize = 96;

enum Target<'a> {
    Unwanted,
    Whole(Array<'a>),
    /// With where its partial sums start.
    Summed(Summed<'a>, usize),
}

struct Mapper<'a> {
    plan: &'a MapPlan,
    tiles: Tiles,
    step: (usize, usize),
    /// `None` for a copy.
    kernel: Option<Kernel>,
    settings: Settings,
    inputs: SmallVec<[Array<'a>; MAP_INPUTS]>,
    targets: [Target<'a>; MAP_OUTPUTS],
}

/// # Safety
/// As for [`super::run`].
pub unsafe fn run(job: Job, op: MapOp, options: MapOptions) -> Result<()> {
    let kernel = Kernel::new(op, job.dtype);
    let settings = Settings {
        options,
        wants_value: job.output(0).is_some(),
        wants_gradient: job.output(1).is_some(),
    };
    // SAFETY: the caller's promise.
    if kernel.as_ref().is_some_and(|kernel| unsafe { map_small::run(job, kernel, settings) }) {
        return Ok(());
    }
    let plan = &MapPlan::new(&job);
    // SAFETY: the caller's promise, and each job has its kernel's operands.
    unsafe {
        if let Some(kernel) = &kernel
            && kernel.hoists
            && long_run(&plan.inputs[ARGUMENT]).is_none()
            && let Some(logarithms) = Logarithms::of(job, op, kernel.dtype)?
        {
            let kernel = Some(kernel.given_logarithms(op));
            return logarithms
                .join(job, |job| run_plan(job, &MapPlan::new(&job), kernel, settings));
        }
        run_plan(job, plan, kernel, settings)
    }
}

/// The innermost dimension, if an operand stays the same along it for long.
fn long_run(matrix: &Matrix) -> Option<Dim> {
    Some(matrix.columns.innermost()).filter(|run| run.stride == 0 && run.size >= MIN_RUN)
}

unsafe fn run_plan(
    job: Job,
    plan: &MapPlan,
    kernel: Option<Kernel>,
    settings: Settings,
) -> Result<()> {
    let dtype = kernel.as_ref().map_or(job.dtype, |kernel| kernel.dtype);

    let (step_elements, tile_elements) = (STEP_BYTES / dtype.size(), TILE_BYTES / dtype.size());
    let fill = |elements: usize, columns: usize| ((elements / columns).max(1), columns);
    let step = if plan.transposed {
        TRANSPOSED_STEP
    } else {
        fill(step_elements, plan.columns.min(step_elements))
    };
    let (rows, columns) = match (plan.has_column_sums(), plan.transposed) {
        (true, _) => ((tile_elements / step.1).max(MIN_SUMMED_ROWS), step.1),
        (_, true) => (step.0, 4 * step.1),
        _ => fill(tile_elements, plan.columns.min(tile_elements)),
    };
    let tiles = plan.tiles(rows, columns);

    let mut partials = 0;
    let targets = std::array::from_fn(|k| {
        let (Some(array), Some(matrix)) = (job.output(k), &plan.outputs[k]) else {
            return Target::Unwanted;
        };
        let Some(sums) = plan.sums(k, tiles) else {
            return Target::Whole(Array::new(array, matrix, dtype));
        };
        let start = partials;
        partials = sums
            .partials()
            .saturating_mul(dtype.wide().size() / size_of::<f64>())
            .saturating_add(start);
        let (output, divisor) =
            (Array::new(array, matrix, dtype.wide()), settings.options.divisor_of(k));
        Target::Summed(
            Summed { sums, output, divisor, terms: dtype, step_rows: step.0.min(tiles.rows) },
            start,
        )
    });

    let mut mapper =
        Mapper { plan, tiles, step, kernel, settings, inputs: SmallVec::new(), targets };
    for (array, matrix) in job.inputs.iter().flatten().zip(&plan.inputs) {
        mapper.inputs.push(Array::new(array, matrix, dtype));
    }

    let partial_bytes = partials.saturating_mul(size_of::<f64>());
    let partials = Shared::<f64>::new(job.op, partials)?;
    let bytes = plan.elements().saturating_mul(dtype.size());
    let schedule = Schedule::independent(threads_for(bytes), tiles.count);
    // SAFETY: tiles lie within the plan, each is given to one thread, and all are done before any
    // is added up.
    unsafe {
        schedule.for_each(|turn, workspace| mapper.run_tile(turn.chain, workspace, &partials));
        if !partials.is_empty() {
            let schedule = Schedule { threads: threads_for(partial_bytes), ..schedule };
            schedule
                .for_each(|turn, workspace| mapper.add_up_group(turn.chain, workspace, &partials));
        }
    }
    Ok(())
}

impl Mapper<'_> {
    fn tile(&self, index: usize) -> Tile {
        let Tiles { rows, columns, down, across, .. } = self.tiles;
        let (sheet, top, left) =
            (index / across / down, index / across % down * rows, index % across * columns);
        let first = sheet * self.plan.rows;
        Tile {
            rows: first + top..first + self.plan.rows.min(top + rows),
            columns: left..self.plan.columns.min(left + columns),
        }
    }

    /// The summed outputs, with where tile `index` keeps its patch of each.
    fn patches(&self, index: usize) -> impl Iterator<Item = (usize, &Summed<'_>, usize)> {
        self.targets.iter().enumerate().filter_map(move |(k, target)| {
            let Target::Summed(summed, start) = target else { return None };
            let [group, member] =
                [&summed.sums.group, &summed.sums.member].map(|walk| walk.run_at(index).0 as usize);
            Some((k, summed, start + (group * summed.sums.members + member) * summed.patch_len()))
        })
    }

    unsafe fn run_tile(&self, index: usize, workspace: &mut Workspace, partials: &Shared<f64>) {
        let tile = &self.tile(index);
        self.patches(index).for_each(|(k, summed, _)| summed.start(&mut workspace.patches[k]));
        let (mut repeated, mut operands) =
            ([MaybeUninit::<Batch>::uninit(); MAP_INPUTS], Operands::NONE);
        // SAFETY: the caller's tile, cut into steps.
        unsafe {
            for (k, (input, batch)) in self.inputs.iter().zip(&mut repeated).enumerate() {
                if self.kernel.is_some() && input.is_constant() {
                    let first = input.read(
                        &Tile { rows: 0..1, columns: 0..1 },
                        Pitch::Dense,
                        &mut workspace.inputs[k],
                    );
                    operands.inputs[k] =
                        batch.write(repeat(first.start, input.computed)).as_ptr().cast();
                } else {
                    operands.advances[k] = usize::MAX;
                }
            }
            let mut top = tile.rows.start;
            while top < tile.rows.end {
                let (bottom, mut left) = (tile.rows.end.min(top + self.step.0), tile.columns.start);
                while left < tile.columns.end {
                    let right = tile.columns.end.min(left + self.step.1);
                    self.run_step(
                        tile,
                        &Tile { rows: top..bottom, columns: left..right },
                        operands,
                        workspace,
                    );
                    left = right;
                }
                top = bottom;
            }

            for (k, summed, place) in self.patches(index) {
                let patch = &mut workspace.patches[k];
                summed.finish(patch);
                if summed.sums.members == 1 {
                    summed.store(tile, patch, &mut workspace.outputs[k]);
                } else {
                    partials.at(place).copy_from_nonoverlapping(patch.as_ptr(), patch.len());
                }
            }
        }
    }

    unsafe fn run_step(
        &self,
        tile: &Tile,
        step: &Tile,
        mut operands: Operands,
        workspace: &mut Workspace,
    ) {
        let Workspace { inputs, outputs, patches, .. } = workspace;
        // SAFETY: the caller's step. Every window is dense and holds it.
        unsafe {
            let Some(kernel) = &self.kernel else {
                if let Target::Whole(output) = &self.targets[0] {
                    output.write(step, Pitch::Dense, &mut outputs[0], |to| {
                        self.inputs[0].copy(Direction::Gather, step, to)
                    });
                }
                return;
            };
            for (k, input) in
                self.inputs.iter().enumerate().filter(|(k, _)| operands.advances[*k] != 0)
            {
                operands.inputs[k] = input.read(step, Pitch::Dense, &mut inputs[k]).start;
            }
            for (k, target) in self.targets.iter().enumerate() {
                operands.outputs[k] = match target {
                    Target::Unwanted => continue,
                    Target::Whole(output) => output.open(step, Pitch::Dense, &mut outputs[k]).start,
                    Target::Summed(..) => {
                        outputs[k].window(kernel.dtype.size(), step, Pitch::Dense).start
                    }
                };
            }
            self.apply(kernel, step, operands);
            for (k, target) in self.targets.iter().enumerate() {
                match target {
                    Target::Unwanted => {}
                    Target::Whole(output) => output.commit(step, Pitch::Dense, &mut outputs[k]),
                    Target::Summed(summed, _) => {
                        summed.add(&mut patches[k], tile, step, operands.outputs[k])
                    }
                }
            }
        }
    }

    /// A logarithm's argument that stays the same for long runs goes to the loop as one that repeats.
    unsafe fn apply(&self, kernel: &Kernel, step: &Tile, operands: Operands) {
        let (count, width) = (step.rows.len() * step.columns.len(), step.columns.len());
        let hoists = kernel.hoists && operands.advances[ARGUMENT] != 0;
        let run = hoists.then(|| long_run(self.inputs[ARGUMENT].matrix)).flatten();
        let mut done = 0;
        while done < count {
            let (mut part, mut length) = (operands, count);
            if let Some(run) = run {
                let column = step.columns.start + done % width;
                length = (run.size - column % run.size).min(step.columns.end - column);
                part = operands.skip(done * kernel.dtype.size());
                if length * kernel.dtype.size() >= size_of::<Batch>() {
                    part.advances[ARGUMENT] = 0;
                }
            }
            // SAFETY: the caller's windows hold the step, so a run that fills a batch repeats it.
            unsafe { kernel.apply(part, length, self.settings) };
            done += length;
        }
    }

    /// Does the work for each group that tile `index` is the first member of.
    unsafe fn add_up_group(&self, index: usize, workspace: &mut Workspace, partials: &Shared<f64>) {
        for (k, summed, place) in self.patches(index) {
            let (members, len) = (summed.sums.members, summed.patch_len());
            if members > 1 && summed.sums.member.run_at(index).0 == 0 {
                // SAFETY: the group's patches are all written, and follow its first member's.
                unsafe {
                    let (first, rest) =
                        slice::from_raw_parts_mut(partials.at(place), members * len)
                            .split_at_mut(len);
                    rest.chunks_exact(len).for_each(|patch| add_each(first, patch));
                    summed.store(&self.tile(index), first, &mut workspace.outputs[k]);
                }
            }
        }
    }
}
