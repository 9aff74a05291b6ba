//! Queued work, which runs only when something waits for it.

mod faults;
mod history;
mod node;
mod work;

pub use faults::{check_context, lose_context};
pub use history::History;
pub use node::{Lane, Node};
pub use work::{Host, Launch, Task, Work};
