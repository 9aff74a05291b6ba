//! From a flat index to an offset.

use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim {
    pub size: usize,
    pub stride: isize,
}

/// Strided dimensions, innermost first, with every mergeable pair merged and none of size 1.
#[derive(Clone, Debug)]
pub struct Walk(SmallVec<[Dim; 3]>);

impl FromIterator<Dim> for Walk {
    #[inline(always)]
    fn from_iter<I: IntoIterator<Item = Dim>>(dims: I) -> Self {
        let mut merged = SmallVec::<[Dim; 3]>::new();
        for dim in dims.into_iter().filter(|dim| dim.size != 1) {
            match merged.last_mut() {
                Some(inner) if inner.stride.wrapping_mul(inner.size as isize) == dim.stride => {
                    inner.size *= dim.size
                }
                _ => merged.push(dim),
            }
        }
        Self(merged)
    }
}

impl Walk {
    pub fn dims(&self) -> &[Dim] {
        &self.0
    }

    pub fn innermost(&self) -> Dim {
        self.0.first().copied().unwrap_or(Dim { size: 1, stride: 0 })
    }

    /// The offset of `index`, and the longest stretch at one stride that starts there.
    #[inline]
    pub fn run_at(&self, index: usize) -> (isize, Dim) {
        let inner = self.innermost();
        if index < inner.size {
            return (index as isize * inner.stride, Dim { size: inner.size - index, ..inner });
        }
        let (mut offset, mut rest) = (0, index);
        for dim in self.dims() {
            offset += (rest % dim.size) as isize * dim.stride;
            rest /= dim.size;
        }
        (offset, Dim { size: inner.size - index % inner.size, ..inner })
    }
}
