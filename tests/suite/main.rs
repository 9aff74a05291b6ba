//! One suite for every device. A test's name starts with where it runs: `cpu::`, `cuda::` (a GPU or
//! the simulator), `sim::` (the simulator alone) or `host::` (no device).

mod buffers;
mod counts;
mod devices;
mod elementwise;
mod errors;
mod graphs;
#[cfg(feature = "cuda")]
mod interop;
mod robustness;
mod scans;
mod support;

use std::process::ExitCode;

use support::harness::Suite;

#[global_allocator]
static ALLOCATOR: support::heap::Counting = support::heap::Counting;

fn main() -> ExitCode {
    if devices::answer_if_asked() {
        return ExitCode::SUCCESS;
    }
    let mut suite = Suite::new();
    buffers::register(&mut suite);
    counts::register(&mut suite);
    devices::register(&mut suite);
    elementwise::register(&mut suite);
    errors::register(&mut suite);
    graphs::register(&mut suite);
    #[cfg(feature = "cuda")]
    interop::register(&mut suite);
    robustness::register(&mut suite);
    scans::register(&mut suite);
    suite.run()
}
