//! Shapes, axes and strides. Nothing here knows a device.

mod axis;
mod convert;
pub mod infer;
mod layout;
mod partial;
#[cfg(feature = "proto")]
pub mod proto;
mod rules;
mod sharding;
mod size;
mod views;

pub use axis::{AxisArg, IntoAxis};
pub use layout::Layout;
pub use partial::PartialShape;
pub use rules::{broadcast, check_broadcasts_to, check_output, check_size, loss, sum_axis};

/// One value per dimension, off the heap at the usual ranks.
pub type Dims<T> = smallvec::SmallVec<[T; 6]>;

/// `Dims::from_slice`, without the call to `memcpy` that a small op would notice.
#[inline(always)]
pub fn dims<T: Copy + Default>(items: &[T]) -> Dims<T> {
    let inline: [T; 6] = std::array::from_fn(|i| items.get(i).copied().unwrap_or_default());
    if items.len() <= inline.len() {
        Dims::from_buf_and_len(inline, items.len())
    } else {
        Dims::from_slice(items)
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/shapes.md")]
struct ManualExamples;
