//! Splitting a shape into equal shards, and joining them again.

use super::{AxisArg, PartialShape};
use crate::{Error, IntoAxis, Result};

impl PartialShape {
    /// The shape of shard `index` when this shape is split `count` ways along `axis`.
    ///
    /// `index` must be below `count`. One shard leaves any shape alone; for more, the size along
    /// `axis` must be known, and a multiple of `count`.
    ///
    /// ```
    /// # use lookback::PartialShape;
    /// let whole = PartialShape::from([Some(64), None]);
    /// let shard = whole.shard(0, 4, 3)?;
    /// assert_eq!(shard.to_string(), "[16, ?]");
    /// assert_eq!(shard.unshard(0, 4)?, whole);
    /// # Ok::<(), lookback::Error>(())
    /// ```
    pub fn shard(&self, axis: impl IntoAxis, count: usize, index: usize) -> Result<Self> {
        let op = "shard";
        if index >= count {
            let problem = format!("the shard index must be in [0, {count}), but is {index}");
            return Err(Error::InvalidOption { op, problem });
        }
        self.resize_for_shards(op, axis.into_axis(), count, |axis, size| {
            if size % count != 0 {
                let problem = format!("does not split into {count} equal shards along axis {axis}");
                return Err(self.refuse(op, problem));
            }
            Ok(size / count)
        })
    }

    /// The shape of `count` shards of this shape joined along `axis`. It undoes
    /// [`shard`](Self::shard), and likewise needs a known size unless there is one shard.
    pub fn unshard(&self, axis: impl IntoAxis, count: usize) -> Result<Self> {
        let op = "unshard";
        if count == 0 {
            let problem = "there must be at least one shard".into();
            return Err(Error::InvalidOption { op, problem });
        }
        self.resize_for_shards(op, axis.into_axis(), count, |_, size| {
            self.multiply(op, size, count)
        })
    }

    fn resize_for_shards(
        &self,
        op: &'static str,
        axis: AxisArg,
        count: usize,
        resize: impl FnOnce(usize, usize) -> Result<usize>,
    ) -> Result<Self> {
        if count == 1 {
            return Ok(self.clone());
        }
        let mut sizes = self.require_rank(op)?.to_vec();
        let axis = axis.position(op, sizes.len())?;
        sizes[axis] = Some(resize(axis, self.require_size(op, axis)?)?);
        Ok(sizes.into())
    }
}
