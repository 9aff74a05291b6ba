//! Runs on GPU 0 with the `cuda` feature, and otherwise on the CPU. References always use the CPU.

mod errors;
mod loss;
mod reference;
mod scans;
mod sharing;
mod support;
