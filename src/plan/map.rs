//! An elementwise op as sheets of rows and columns.
//!
//! Each output is summed along all of the columns or none, and along all of the rows or none. With
//! nothing to sum there is one row, in the output's order, unless an input is transposed against
//! it: then the rows follow that input, so that tiles can serve both.

use smallvec::SmallVec;

use super::{Dim, Matrix, Walk, count};
use crate::job::Job;
use crate::kind::{MAP_INPUTS, MAP_OUTPUTS};
use crate::shape::{Dims, Layout};

/// With fewer, a flat pass already stays within a few cache lines of each operand.
const MIN_TRANSPOSED_COLUMNS: usize = 16;
/// Summing fewer rows within a tile is not worth the small tiles that it makes.
const MIN_SUMMED_ROWS: usize = 8;

/// The outputs that are summed along a dimension, a bit each.
type Class = u8;

#[derive(Debug)]
pub struct MapPlan {
    /// In each sheet. A matrix's rows run through all the sheets.
    pub rows: usize,
    pub columns: usize,
    pub transposed: bool,
    pub inputs: SmallVec<[Matrix; MAP_INPUTS]>,
    pub outputs: [Option<Matrix>; MAP_OUTPUTS],
    row_class: Class,
    column_class: Class,
    /// The dimensions that count the sheets, innermost first.
    sheets: Dims<(usize, Class)>,
}

/// A cut of the sheets. Tiles are numbered across, then down, then by sheet.
#[derive(Clone, Copy, Debug)]
pub struct Tiles {
    pub rows: usize,
    pub columns: usize,
    pub down: usize,
    pub across: usize,
    pub count: usize,
}

/// How one output is summed. A tile sums its own terms into a *patch* of the output. The tiles that
/// share a patch are the *members* of a *group*, and their patches are added in a fixed order.
#[derive(Debug)]
pub struct Sums {
    pub rows: bool,
    pub columns: bool,
    pub patch_rows: usize,
    pub patch_columns: usize,
    pub groups: usize,
    pub members: usize,
    /// From a tile's number to its group, and to its place in that.
    pub group: Walk,
    pub member: Walk,
}

impl MapPlan {
    /// The job's shape is not empty.
    #[inline(always)]
    pub fn new(job: &Job) -> Self {
        let shape = job.shape;
        let step = |layout: &Layout, dim| layout.broadcast_stride(dim, shape.len()).unsigned_abs();
        let class = |dim| {
            let summed =
                |k: &usize| job.output(*k).is_some_and(|output| step(&output.layout, dim) == 0);
            (0..MAP_OUTPUTS).filter(summed).map(|k| 1 << k).sum::<Class>()
        };

        // Follow the memory of the largest array, an output if possible.
        let mut order: Dims<usize> = (0..shape.len()).rev().filter(|&dim| shape[dim] > 1).collect();
        if order.len() > 1 {
            let span = |layout: &Layout| {
                order
                    .iter()
                    .filter(|&&dim| step(layout, dim) > 0)
                    .map(|&dim| shape[dim])
                    .product::<usize>()
            };
            if let Some(leader) =
                job.arrays().map(|array| &array.layout).max_by_key(|layout| span(layout))
            {
                order.sort_by_key(|&dim| step(leader, dim).wrapping_sub(1));
            }
        }

        let of_class =
            |wanted| order.iter().copied().filter(|&dim| class(dim) == wanted).collect::<Dims<_>>();
        let column_class = order.first().map_or(0, |&dim| class(dim));
        let mut columns = of_class(column_class);
        let (mut rows, mut row_class, mut sheets) = (Dims::new(), column_class, Dims::new());
        if columns.len() < order.len() {
            let others = order.iter().map(|&dim| class(dim)).filter(|&other| other != column_class);
            let merit = |&other: &Class| {
                let rows = count(shape, &of_class(other));
                (other & !column_class != 0 && rows >= MIN_SUMMED_ROWS, rows)
            };
            row_class = others.max_by_key(merit).unwrap_or(0);
            rows = of_class(row_class);
            sheets.extend(
                order
                    .iter()
                    .copied()
                    .filter(|&dim| ![row_class, column_class].contains(&class(dim))),
            );
        } else if let Some(fastest) = job.inputs.iter().flatten().find_map(|input| {
            let step = |place: usize| step(&input.layout, order[place]);
            let fastest = (1..order.len())
                .filter(|&place| step(place) > 0)
                .min_by_key(|&place| step(place))?;
            (step(fastest) < step(0) && count(shape, &order[..fastest]) >= MIN_TRANSPOSED_COLUMNS)
                .then_some(fastest)
        }) {
            rows.extend(columns.drain(fastest..));
        }

        let (sheet_rows, transposed) =
            (count(shape, &rows), row_class == column_class && !rows.is_empty());
        rows.extend_from_slice(&sheets);
        let mut plan = Self {
            rows: sheet_rows,
            columns: count(shape, &columns),
            transposed,
            inputs: SmallVec::new(),
            outputs: [None, None],
            row_class: if sheet_rows > 1 { row_class } else { 0 },
            column_class,
            sheets: sheets.iter().map(|&dim| (shape[dim], class(dim))).collect(),
        };
        for input in job.inputs.iter().flatten() {
            plan.inputs.push(Matrix::new(&input.layout, shape, &rows, &columns));
        }
        for (matrix, output) in plan.outputs.iter_mut().zip(job.outputs) {
            if let Some(output) = output {
                *matrix = Some(Matrix::new(&output.layout, shape, &rows, &columns));
            }
        }
        plan
    }

    fn summed(&self) -> Class {
        self.sheets.iter().fold(self.row_class | self.column_class, |all, &(_, class)| all | class)
    }

    #[cfg(feature = "cuda")]
    pub fn has_sums(&self) -> bool {
        self.summed() != 0
    }

    /// Whether some output keeps a sum for each column.
    pub fn has_column_sums(&self) -> bool {
        self.row_class & !self.column_class != 0
    }

    pub fn elements(&self) -> usize {
        self.sheets.iter().fold(self.rows * self.columns, |elements, (size, _)| elements * size)
    }

    pub fn tiles(&self, rows: usize, columns: usize) -> Tiles {
        let (rows, columns) = (rows.min(self.rows), columns.min(self.columns));
        let (down, across) = (self.rows.div_ceil(rows), self.columns.div_ceil(columns));
        let count = self.sheets.iter().fold(down * across, |tiles, (size, _)| tiles * size);
        Tiles { rows, columns, down, across, count }
    }

    /// `None` for an output that is stored whole, or not wanted.
    pub fn sums(&self, output: usize, tiles: Tiles) -> Option<Sums> {
        let summed = |class: Class| class >> output & 1 != 0;
        if !summed(self.summed()) {
            return None;
        }
        let number = |among_summed: bool| {
            let dims = [(tiles.across, self.column_class), (tiles.down, self.row_class)];
            let mut count = 1;
            let dims = dims.iter().chain(&self.sheets).map(|&(size, class)| {
                let counted = summed(class) == among_summed;
                let stride = if counted { count as isize } else { 0 };
                count *= if counted { size } else { 1 };
                Dim { size, stride }
            });
            (dims.collect(), count)
        };
        let ((group, groups), (member, members)) = (number(false), number(true));
        let (rows, columns) = (summed(self.row_class), summed(self.column_class));
        let patch_rows = if rows { 1 } else { tiles.rows };
        let patch_columns = if columns { 1 } else { tiles.columns };
        Some(Sums { rows, columns, patch_rows, patch_columns, groups, members, group, member })
    }
}

impl Sums {
    /// Elements in the patches of all tiles, if they must be kept for a second step.
    pub fn partials(&self) -> usize {
        if self.members == 1 {
            0
        } else {
            self.groups * self.members * self.patch_rows * self.patch_columns
        }
    }
}
