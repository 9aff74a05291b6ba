//! Arrays that ops read and write: buffers, views of them, and the caller's own memory.

mod buffer;
#[cfg(feature = "cuda")]
mod foreign;
mod memory;
mod operand;
mod raw;
mod view;

pub use buffer::Buffer;
#[cfg(feature = "cuda")]
pub use foreign::Rejected;
pub use memory::{Claim, Memory, Storage};
pub use operand::{Operand, Output};
pub use raw::{Home, RawView};
pub use view::{View, ViewMut};
