//! Operands are read in place, even while other threads use them.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use candle_core::{DType, Device, Result, Tensor, Var};
use lookback_candle::{linear_recurrence, sigmoid_cross_entropy};

use crate::support::DEVICE;

thread_local!(static ALLOCATED: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().wrapping_add(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn strided_operands_are_not_copied() -> Result<()> {
    const BYTES: usize = 512 * 512 * size_of::<f64>();
    let x = Tensor::ones((512, 600), DType::F64, &Device::Cpu)?.narrow(1, 7, 512)?.t()?;
    let whole_arrays_allocated = |work: &dyn Fn() -> Result<Tensor>| {
        let before = ALLOCATED.get();
        work().map(|_| (ALLOCATED.get() - before) / BYTES)
    };
    assert_eq!(whole_arrays_allocated(&|| linear_recurrence(&x, &x, 0).run())?, 1);
    assert_eq!(
        whole_arrays_allocated(&|| sigmoid_cross_entropy(&x, &x).weight(&x).sum().run())?,
        0
    );
    Ok(())
}

#[test]
fn operands_that_share_a_storage_do_not_deadlock_with_its_writer() -> Result<()> {
    let shared = Var::ones((2, 3), DType::F32, &DEVICE)?;
    let (a, b, update) = (shared.get(0)?, shared.get(1)?, shared.ones_like()?);
    DEVICE.synchronize()?;
    let (done, finished) = mpsc::channel();
    let reader = thread::spawn(move || {
        done.send((0..2000).try_for_each(|_| linear_recurrence(&a, &b, 0).run().map(drop)))
    });
    thread::spawn(move || {
        while !reader.is_finished() {
            shared.set(&update).unwrap();
        }
    });
    finished.recv_timeout(Duration::from_secs(120)).expect("the reader is stuck")
}
