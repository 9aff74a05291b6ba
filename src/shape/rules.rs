//! Which shapes an op accepts, and the shape of its result. Launches and `infer` both call these.
//!
//! With unknown sizes, a rule refuses only what it would refuse whatever those sizes are.

use super::size::{Size, to_partial};
use super::{AxisArg, Dims};
use crate::{Error, Result};

/// The shape that two shapes broadcast to, by NumPy's rules.
#[inline]
pub fn broadcast<S: Size>(op: &'static str, left: &[S], right: &[S]) -> Result<Dims<S>> {
    let (long, short) = if left.len() >= right.len() { (left, right) } else { (right, left) };
    let mut shape = super::dims(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match (size.known(), other.known()) {
            (_, Some(1)) => {}
            // An unknown size can only be 1 or the size that it meets.
            (Some(1) | None, _) => *size = other,
            _ if size.may_equal(other) => {}
            _ => {
                let (left, right) = (to_partial(left), to_partial(right));
                return Err(Error::Broadcast { op, left, right });
            }
        }
    }
    Ok(shape)
}

/// The shape of a loss, which must be that of its logits or of its labels.
#[inline]
pub fn loss<S: Size>(op: &'static str, logits: &[S], labels: &[S]) -> Result<Dims<S>> {
    let mut shape = broadcast(op, logits, labels)?;
    match (compatible(&shape, logits), compatible(&shape, labels)) {
        (true, true) => {}
        (true, false) => fill_unknown(&mut shape, logits),
        (false, true) => fill_unknown(&mut shape, labels),
        (false, false) => {
            let [logits, labels, result] = [logits, labels, &shape].map(to_partial);
            return Err(Error::LossShape { op, logits, labels, result });
        }
    }
    Ok(shape)
}

/// Refuses an operand that would grow the result, or not broadcast with it at all.
pub fn check_broadcasts_to<S: Size>(
    op: &'static str,
    role: &'static str,
    operand: &[S],
    result: &[S],
) -> Result<()> {
    if broadcasts_to(operand, result) {
        return Ok(());
    }
    Err(Error::OperandShape { op, role, operand: to_partial(operand), result: to_partial(result) })
}

/// The resolved axis, and the shape without it.
pub fn sum_axis<S: Size>(
    op: &'static str,
    shape: &[S],
    axis: &AxisArg,
) -> Result<(usize, Dims<S>)> {
    let axis = axis.position(op, shape.len())?;
    let mut reduced = Dims::from_slice(&shape[..axis]);
    reduced.extend_from_slice(&shape[axis + 1..]);
    Ok((axis, reduced))
}

/// Refuses a shape whose byte offsets would not fit an `isize`. As in ndarray, that goes for an
/// empty array's other sizes too.
pub fn check_size<S: Size>(op: &'static str, shape: &[S], element_bytes: usize) -> Result<()> {
    let mut known = shape.iter().filter_map(|size| size.known());
    match known.try_fold(element_bytes, |bytes, size| bytes.checked_mul(size.max(1))) {
        Some(bytes) if isize::try_from(bytes).is_ok() => Ok(()),
        _ => Err(Error::TooLarge { op, shape: to_partial(shape) }),
    }
}

#[inline]
pub fn check_output(op: &'static str, result: &[usize], output: &[usize]) -> Result<()> {
    if compatible(result, output) {
        return Ok(());
    }
    Err(Error::OutputShape { op, result: result.to_vec(), output: output.to_vec() })
}

pub fn broadcasts_to<S: Size>(shape: &[S], target: &[S]) -> bool {
    let mut pairs = shape.iter().rev().zip(target.iter().rev());
    shape.len() <= target.len() && pairs.all(|(size, &to)| size.may_equal(1) || size.may_equal(to))
}

/// Whether the two could be the same shape.
pub fn compatible<S: Size>(left: &[S], right: &[S]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(size, &other)| size.may_equal(other))
}

/// `other` must be compatible with `shape`.
pub fn fill_unknown<S: Size>(shape: &mut [S], other: &[S]) {
    for (size, &other) in shape.iter_mut().zip(other) {
        if size.known().is_none() {
            *size = other;
        }
    }
}
