//! Layouts reduced to matrices. Nothing here knows a device.
//!
//! A plan sorts an op's dimensions into rows and columns, the same way for every operand. Each
//! operand then merges them as far as its own strides allow.

mod map;
mod scan;
mod walk;

pub use map::{MapPlan, Sums, Tiles};
pub use scan::ScanPlan;
pub use walk::{Dim, Walk};

use crate::shape::Layout;

/// One operand: an element's offset is its row's plus its column's.
#[derive(Clone, Debug)]
pub struct Matrix {
    pub rows: Walk,
    pub columns: Walk,
}

impl Matrix {
    /// `rows` and `columns` are dimensions of `shape`, innermost first. `layout` broadcasts to it.
    #[inline(always)]
    fn new(layout: &Layout, shape: &[usize], rows: &[usize], columns: &[usize]) -> Self {
        let dim = |&dim: &usize| Dim {
            size: shape[dim],
            stride: layout.broadcast_stride(dim, shape.len()),
        };
        Self { rows: rows.iter().map(dim).collect(), columns: columns.iter().map(dim).collect() }
    }
}

fn count(shape: &[usize], dims: &[usize]) -> usize {
    dims.iter().map(|&dim| shape[dim]).product()
}
