//! Random strided views, taken alike of an ndarray and of a buffer.

use anyhow::Result;
use fastrand::Rng;
use lookback::{Buffer, Element, View, ViewMut};
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, SliceInfoElem};

#[derive(Debug)]
pub struct Strided {
    /// The shape of the array that is viewed.
    pub parent: Vec<usize>,
    slices: Vec<SliceInfoElem>,
    axes: Vec<usize>,
}

impl Strided {
    pub fn whole(shape: &[usize]) -> Self {
        Self {
            parent: shape.to_vec(),
            slices: vec![SliceInfoElem::from(..); shape.len()],
            axes: (0..shape.len()).collect(),
        }
    }

    /// A view of `shape`: permuted, offset, stepped and reversed, each some of the time.
    pub fn random(rng: &mut Rng, shape: &[usize]) -> Self {
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        if rng.bool() {
            rng.shuffle(&mut axes);
        }
        let plain = rng.u8(..4) == 0;
        let mut parent = vec![0; shape.len()];
        let mut slices = vec![SliceInfoElem::from(..); shape.len()];
        for (&axis, &size) in axes.iter().zip(shape) {
            let choice = if plain { 7 } else { rng.u8(..8) };
            let (before, step, after) = match choice {
                0 => (1, 1, 0),
                1 => (0, -1, 0),
                2 => (0, [2, -2][rng.usize(..2)], 0),
                3 if size > 16 => (8, 1, 8),
                _ => (0, 1isize, 0),
            };
            let end = before + size * step.unsigned_abs();
            parent[axis] = end + after;
            slices[axis] =
                SliceInfoElem::Slice { start: before as isize, end: Some(end as isize), step };
        }
        Self { parent, slices, axes }
    }

    pub fn of_array<'a, T>(&self, parent: &'a ArrayD<T>) -> ArrayViewD<'a, T> {
        parent.slice(&*self.slices).permuted_axes(&*self.axes)
    }

    pub fn of_array_mut<'a, T>(&self, parent: &'a mut ArrayD<T>) -> ArrayViewMutD<'a, T> {
        parent.slice_mut(&*self.slices).permuted_axes(&*self.axes)
    }

    pub fn of_buffer<'a, T: Element>(&self, parent: &'a Buffer<T>) -> Result<View<'a, T>> {
        Ok(parent.slice(&self.slices)?.permute(&self.axes)?)
    }

    pub fn of_buffer_mut<'a, T: Element>(
        &self,
        parent: &'a mut Buffer<T>,
    ) -> Result<ViewMut<'a, T>> {
        Ok(parent.slice_mut(&self.slices)?.permute(&self.axes)?)
    }
}

/// Up to five dimensions and about `most` elements, with sizes from 1 to most of that.
pub fn random_shape(rng: &mut Rng, most: usize) -> Vec<usize> {
    let mut shape: Vec<usize> = Vec::new();
    let rank = rng.usize(1..=5);
    for dim in 0..rank {
        let room = most as f64 / shape.iter().product::<usize>() as f64;
        let share = if dim + 1 == rank { rng.f64().powf(0.2) } else { rng.f64() * 0.7 };
        let size = room.powf(share).max(1.0) as usize;
        shape.push(if size > 8 && rng.bool() { size / 8 * 8 } else { size });
    }
    rng.shuffle(&mut shape);
    shape
}

/// A shape that broadcasts to `shape`, and half the time is `shape`.
pub fn random_source(rng: &mut Rng, shape: &[usize]) -> Vec<usize> {
    if rng.bool() {
        return shape.to_vec();
    }
    let dropped = rng.usize(..=shape.len()) * rng.usize(..2);
    shape[dropped..].iter().map(|&size| if rng.u8(..3) == 0 { 1 } else { size }).collect()
}
