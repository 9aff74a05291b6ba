//! A shape that is only partly known.

use std::fmt;
use std::ops::{Bound, RangeBounds};

use super::{Dims, rules};
use crate::{Error, IntoAxis, Result};

/// A shape in which any size, or the rank itself, may be unknown.
///
/// It prints as `[2, ?]`, or as `[..]` when the rank is unknown. `==` compares what is known, so
/// `[?]` equals `[?]` but not `[2]`; [`is_compatible_with`](Self::is_compatible_with) asks whether
/// two could be the same. [`infer`](crate::infer) checks ops on partial shapes.
///
/// ```
/// use lookback::PartialShape;
///
/// let declared = PartialShape::from([None, Some(128)]);
/// assert_eq!(declared.to_string(), "[?, 128]");
/// assert!(declared.to_concrete().is_err());
/// assert_eq!(declared.merge([32, 128])?.to_concrete()?, [32, 128]);
/// # Ok::<(), lookback::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PartialShape {
    // Not `Dims`: errors hold shapes, and inline sizes would enlarge every `Result`.
    sizes: Option<Vec<Option<usize>>>,
}

impl PartialShape {
    /// The shape of which nothing is known.
    pub const fn unknown_rank() -> Self {
        Self { sizes: None }
    }

    /// The shape of a 0-d array.
    pub const fn scalar() -> Self {
        Self { sizes: Some(Vec::new()) }
    }

    /// The number of dimensions, if it is known.
    pub fn rank(&self) -> Option<usize> {
        self.sizes().map(<[_]>::len)
    }

    /// Each dimension's size, if the rank is known.
    pub fn sizes(&self) -> Option<&[Option<usize>]> {
        self.sizes.as_deref()
    }

    /// The size along `axis`. It is an error if that is unknown.
    pub fn size(&self, axis: impl IntoAxis) -> Result<usize> {
        let op = "size";
        let sizes = self.require_rank(op)?;
        self.require_size(op, axis.into_axis().position(op, sizes.len())?)
    }

    /// Whether the rank and every size are known.
    pub fn is_fully_defined(&self) -> bool {
        self.sizes().is_some_and(|sizes| sizes.iter().all(Option::is_some))
    }

    /// Whether both could describe the same array, which is when [`merge`](Self::merge) succeeds.
    pub fn is_compatible_with(&self, other: impl Into<Self>) -> bool {
        let other = other.into();
        self.sizes().zip(other.sizes()).is_none_or(|(left, right)| rules::compatible(left, right))
    }

    /// What two descriptions of one array say together: each fills the other's unknowns.
    pub fn merge(&self, other: impl Into<Self>) -> Result<Self> {
        let mut other = other.into();
        match (self.sizes(), &mut other.sizes) {
            (None, _) => Ok(other),
            (_, None) => Ok(self.clone()),
            (Some(sizes), Some(merged)) if rules::compatible(sizes, merged) => {
                rules::fill_unknown(merged, sizes);
                Ok(other)
            }
            _ => Err(Error::IncompatibleShapes { op: "merge", left: self.clone(), right: other }),
        }
    }

    /// Whether [`broadcast`](Self::broadcast) succeeds.
    pub fn broadcasts_with(&self, other: impl Into<Self>) -> bool {
        self.broadcast(other).is_ok()
    }

    /// The shape that both broadcast to, by NumPy's rules. An unknown size is taken to be one that
    /// fits.
    ///
    /// ```
    /// # use lookback::PartialShape;
    /// let column = PartialShape::from([None, Some(1)]);
    /// assert_eq!(column.broadcast([3])?.to_string(), "[?, 3]");
    /// assert_eq!(column.broadcast([4, 3])?.to_string(), "[4, 3]");
    /// # Ok::<(), lookback::Error>(())
    /// ```
    pub fn broadcast(&self, other: impl Into<Self>) -> Result<Self> {
        self.combine(&other.into(), |left, right| rules::broadcast("broadcast", left, right))
    }

    /// These dimensions, then `other`'s. The rank is unknown if either's is.
    pub fn concatenate(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self { sizes: self.sizes().zip(other.sizes()).map(|(left, right)| [left, right].concat()) }
    }

    /// The dimensions in `axes`. A negative bound counts from the last, and one past either end is
    /// an error. Any slice of an unknown rank has unknown rank.
    ///
    /// ```
    /// # use lookback::PartialShape;
    /// let shape = PartialShape::from([None, Some(5), Some(7)]);
    /// assert_eq!(shape.slice(..-1)?.concatenate(10).to_string(), "[?, 5, 10]");
    /// # Ok::<(), lookback::Error>(())
    /// ```
    pub fn slice(&self, axes: impl RangeBounds<isize> + fmt::Debug) -> Result<Self> {
        let Some(sizes) = self.sizes() else { return Ok(Self::unknown_rank()) };
        let position = |axis: isize| {
            usize::try_from(axis).ok().or_else(|| sizes.len().checked_add_signed(axis))
        };
        let resolve = |bound: Bound<&isize>| match bound {
            Bound::Included(&axis) => position(axis).map(Bound::Included),
            Bound::Excluded(&axis) => position(axis).map(Bound::Excluded),
            Bound::Unbounded => Some(Bound::Unbounded),
        };
        let bounds = resolve(axes.start_bound()).zip(resolve(axes.end_bound()));
        let sliced = bounds.and_then(|bounds| sizes.get(bounds));
        sliced.map(Self::from).ok_or_else(|| self.refuse("slice", format!("has no axes {axes:?}")))
    }

    /// Replaces the sizes along `axis` and the next axis with their product, which is unknown if
    /// either is. An unknown rank stays unknown.
    ///
    /// ```
    /// # use lookback::PartialShape;
    /// let beams = PartialShape::from([Some(8), Some(4), None]);
    /// assert_eq!(beams.fold(0)?.to_string(), "[32, ?]");
    /// assert_eq!(beams.fold(-2)?.to_string(), "[8, ?]");
    /// # Ok::<(), lookback::Error>(())
    /// ```
    pub fn fold(&self, axis: impl IntoAxis) -> Result<Self> {
        let (op, axis) = ("fold", axis.into_axis());
        let Some(sizes) = self.sizes() else { return axis.index(op).map(|_| self.clone()) };
        let axis = axis.position(op, sizes.len())?;
        let (before, [outer, inner, after @ ..]) = sizes.split_at(axis) else {
            return Err(self.refuse(op, format!("has no axis after axis {axis}")));
        };
        let product = outer.zip(*inner).map(|(outer, inner)| self.multiply(op, outer, inner));
        Ok([before, &[product.transpose()?], after].concat().into())
    }

    /// Applies a rule for two shapes of known rank. An unknown rank gives an unknown rank.
    pub(super) fn combine(
        &self,
        other: &Self,
        rule: impl FnOnce(&[Option<usize>], &[Option<usize>]) -> Result<Dims<Option<usize>>>,
    ) -> Result<Self> {
        let sizes = self.sizes().zip(other.sizes()).map(|(left, right)| rule(left, right));
        Ok(Self { sizes: sizes.transpose()?.map(Dims::into_vec) })
    }

    pub(super) fn require_rank(&self, op: &'static str) -> Result<&[Option<usize>]> {
        self.sizes().ok_or_else(|| self.refuse(op, "has an unknown rank".into()))
    }

    /// `axis` must be below the rank.
    pub(super) fn require_size(&self, op: &'static str, axis: usize) -> Result<usize> {
        self.require_rank(op)?[axis]
            .ok_or_else(|| self.refuse(op, format!("has an unknown size along axis {axis}")))
    }

    /// As in ndarray, no size may exceed `isize::MAX`.
    pub(super) fn multiply(&self, op: &'static str, size: usize, factor: usize) -> Result<usize> {
        let product = size.checked_mul(factor).filter(|&product| isize::try_from(product).is_ok());
        product.ok_or_else(|| self.refuse(op, format!("is too large: {size} x {factor} overflows")))
    }

    pub(super) fn refuse(&self, op: &'static str, problem: String) -> Error {
        Error::Shape { op, shape: self.clone(), problem }
    }
}

impl FromIterator<Option<usize>> for PartialShape {
    fn from_iter<I: IntoIterator<Item = Option<usize>>>(sizes: I) -> Self {
        Self { sizes: Some(sizes.into_iter().collect()) }
    }
}

impl fmt::Display for PartialShape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Some(sizes) = self.sizes() else { return formatter.pad("[..]") };
        let text = |size: &Option<usize>| size.map_or("?".into(), |size| size.to_string());
        formatter.pad(&format!("[{}]", sizes.iter().map(text).collect::<Vec<_>>().join(", ")))
    }
}

impl fmt::Debug for PartialShape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
