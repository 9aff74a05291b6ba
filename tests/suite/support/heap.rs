//! Counts what each thread allocates and frees.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
    static FREED: Cell<usize> = const { Cell::new(0) };
}

pub struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().wrapping_add(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        FREED.set(FREED.get().wrapping_add(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn bytes_allocated_by(work: impl FnOnce() -> lookback::Result<()>) -> lookback::Result<usize> {
    let before = ALLOCATED.get();
    work()?;
    Ok(ALLOCATED.get().wrapping_sub(before))
}

/// What this thread has allocated, less what it has freed.
pub fn bytes_held() -> isize {
    ALLOCATED.get().wrapping_sub(FREED.get()) as isize
}
