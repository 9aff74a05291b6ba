//! Other layouts over the same elements.

use ndarray::SliceInfoElem;

use super::rules::broadcasts_to;
use super::{Dims, Layout};
use crate::{Error, Result};

impl Layout {
    fn refuse(&self, op: &'static str, problem: String) -> Error {
        Error::View { op, shape: self.shape.to_vec(), problem }
    }

    /// The same elements in row-major order. `shape` must have passed `check_size`.
    pub fn reshape(&self, op: &'static str, shape: &[usize]) -> Result<Self> {
        let mut reshaped = Self::row_major(shape);
        if reshaped.len() != self.len() {
            let (has, needs) = (self.len(), reshaped.len());
            let problem = format!("has {has} elements, but shape {shape:?} has {needs}");
            return Err(self.refuse(op, problem));
        }
        if self.len() == 0 {
            return Ok(reshaped);
        }

        // Each new dimension is cut from a run of old ones that share one stride.
        let mut old = self.shape.iter().zip(&self.strides).rev().filter(|(size, _)| **size != 1);
        let (mut left, mut stride) = (1, 1);
        for (&size, new_stride) in shape.iter().zip(&mut reshaped.strides).rev() {
            while left % size != 0 {
                match old.next() {
                    Some((&more, &next)) if left == 1 => (left, stride) = (more, next),
                    Some((&more, &next)) if next == stride * left as isize => left *= more,
                    _ => {
                        let problem = format!(
                            "with strides {:?} cannot become {shape:?} without a copy; \
                             Stream::upload makes one",
                            self.strides
                        );
                        return Err(self.refuse(op, problem));
                    }
                }
            }
            *new_stride = stride;
            left /= size;
            stride *= size as isize;
        }
        Ok(reshaped)
    }

    /// The sliced layout, and the offset of its first element. The rules are ndarray's.
    pub fn slice(&self, items: &[SliceInfoElem]) -> Result<(Self, isize)> {
        let refuse = |problem| self.refuse("slice", problem);
        let named = items.iter().filter(|item| !item.is_new_axis()).count();
        if named != self.rank() {
            return Err(refuse(format!("has {} axes, but the slice has {named}", self.rank())));
        }

        let (mut sliced, mut offset, mut axis) = (Self::default(), 0, 0);
        for &item in items {
            if item.is_new_axis() {
                sliced.shape.push(1);
                sliced.strides.push(0);
                continue;
            }
            let (size, stride) = (self.shape[axis] as isize, self.strides[axis]);
            let position = |index: isize, last: isize| {
                Some(if index < 0 { index + size } else { index })
                    .filter(|position| (0..=last).contains(position))
                    .ok_or_else(|| refuse(format!("has no index {index} along axis {axis}")))
            };
            match item {
                SliceInfoElem::Index(index) => offset += position(index, size - 1)? * stride,
                SliceInfoElem::Slice { step: 0, .. } => {
                    return Err(refuse(format!("cannot be sliced with step 0 along axis {axis}")));
                }
                SliceInfoElem::Slice { start, end, step } => {
                    let start = position(start, size)?;
                    let end = position(end.unwrap_or(size), size)?.max(start);
                    let count = ((end - start) as usize).div_ceil(step.unsigned_abs());
                    if count > 0 {
                        offset += if step < 0 { end - 1 } else { start } * stride;
                    }
                    sliced.shape.push(count);
                    // A step past the end may be large enough to overflow.
                    sliced.strides.push(if count > 1 { stride * step } else { 0 });
                }
                SliceInfoElem::NewAxis => {}
            }
            axis += 1;
        }
        Ok((sliced, offset))
    }

    /// A layout that starts at `offset` and stays within this one's elements. `shape` must have passed
    /// `check_size`.
    pub fn restride(
        &self,
        op: &'static str,
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        let refuse = |problem| Err(self.refuse(op, problem));
        if !self.fills(&self.shape) && self.len() > 0 {
            return refuse(format!("with strides {:?} is not contiguous", self.strides));
        }
        if shape.len() != strides.len() {
            return refuse(format!("cannot take shape {shape:?} with {} strides", strides.len()));
        }
        let dims = || shape.iter().zip(strides);
        // The sizes' product fits an `isize`, so these sums fit an `i128`.
        let reaches = || dims().map(|(&size, &stride)| (size as i128 - 1) * stride as i128);
        let (empty, start, len) = (shape.contains(&0), offset as i128, self.len() as i128);
        let low = start + reaches().map(|reach| reach.min(0)).sum::<i128>();
        let high = start + reaches().map(|reach| reach.max(0)).sum::<i128>();
        if !empty && (low < 0 || high >= len) {
            return refuse(format!(
                "has {len} elements, but shape {shape:?} with strides {strides:?} and offset \
                 {offset} reaches from {low} to {high}"
            ));
        }
        // A stride that is never taken may be large enough to overflow.
        let taken = dims().map(|(&size, &stride)| if empty || size == 1 { 0 } else { stride });
        Ok(Self { shape: Dims::from_slice(shape), strides: taken.collect() })
    }

    pub fn check_disjoint(&self, op: &'static str) -> Result<()> {
        let mut dims: Dims<_> = self
            .strides
            .iter()
            .zip(&self.shape)
            .map(|(stride, &size)| (stride.unsigned_abs(), size))
            .collect();
        dims.sort_unstable();
        let reach = (dims.into_iter().filter(|&(_, size)| size > 1))
            .try_fold(0, |reach, (step, size)| (step > reach).then_some(reach + step * (size - 1)));
        if reach.is_some() || self.len() == 0 {
            return Ok(());
        }
        Err(self.refuse(
            op,
            format!(
                "with strides {:?} may overlap itself, so it cannot be an output",
                self.strides
            ),
        ))
    }

    pub fn transpose(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        let mut sorted = Dims::from_slice(axes);
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..self.rank()) {
            let problem = format!("needs each of its axes once, but got {axes:?}");
            return Err(self.refuse("permute", problem));
        }
        Ok(Self {
            shape: axes.iter().map(|&axis| self.shape[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
        })
    }

    /// `shape` must have passed `check_size`.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        let op = "broadcast_to";
        if !broadcasts_to(&self.shape, shape) {
            return Err(self.refuse(op, format!("does not broadcast to {shape:?}")));
        }
        let strides = (0..shape.len()).map(|dim| self.broadcast_stride(dim, shape.len()));
        Ok(Self { shape: Dims::from_slice(shape), strides: strides.collect() })
    }
}
