//! A plan's matrices as kernel parameters.

use std::sync::Arc;

use super::params::{self, Divisor, INLINE_DIMS};
use super::{Allocation, Queue};
use crate::Result;
use crate::array::RawView;
use crate::plan::{Dim, Matrix, Walk};

pub fn divisor(value: usize) -> Divisor {
    Divisor { value: value as u64, reciprocal: u64::MAX / value as u64 }
}

/// Must outlive the launch call: it owns the dimensions that the parameters have no room for.
pub struct Encoder<'a> {
    queue: &'a Queue,
    op: &'static str,
    deeper: Vec<Arc<Allocation>>,
}

impl<'a> Encoder<'a> {
    pub fn new(queue: &'a Queue, op: &'static str) -> Self {
        Self { queue, op, deeper: Vec::new() }
    }

    pub fn matrix(&mut self, array: &RawView, matrix: &Matrix) -> Result<params::Matrix> {
        let (rows, columns) = (self.walk(&matrix.rows)?, self.walk(&matrix.columns)?);
        Ok(params::Matrix { origin: array.origin as u64, rows, columns })
    }

    pub fn walk(&mut self, walk: &Walk) -> Result<params::Walk> {
        let mut encoded = params::Walk::default();
        let Some((outer, inner)) = walk.dims().split_last() else {
            return Ok(encoded);
        };
        encoded.outer_stride = outer.stride as i64;
        encoded.rank = inner.len() as u64;
        let encode = |dim: &Dim| params::Dim { size: divisor(dim.size), stride: dim.stride as i64 };
        for (slot, dim) in encoded.dims.iter_mut().zip(inner) {
            *slot = encode(dim);
        }
        if inner.len() > INLINE_DIMS {
            let dims: Vec<_> = inner[INLINE_DIMS..].iter().map(encode).collect();
            let table = self.queue.allocate(self.op, size_of_val(&*dims))?;
            // SAFETY: the table has just that size.
            unsafe { self.queue.write(self.op, table.address, &dims)? };
            encoded.deeper = table.address;
            self.deeper.push(table);
        }
        Ok(encoded)
    }
}
