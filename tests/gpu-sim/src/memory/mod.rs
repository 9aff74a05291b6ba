//! Global memory.
//!
//! Each allocation has a window of the address space to itself and no window is reused, so any
//! stray or stale pointer can be told from a good one.

mod footprint;
mod pinned;
mod written;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::{Result, bail};
use crate::queue::History;
pub(crate) use footprint::Extent;
pub use footprint::Footprint;
pub(crate) use pinned::Pinned;
pub(crate) use written::{Written, uninitialized};

/// Fills fresh memory. It is far from zero as an integer and as any float.
pub const GARBAGE: u8 = 0xCB;

pub(crate) const WINDOW_BITS: u32 = 36;
/// An allocation must be smaller than this.
pub(crate) const MAX_SIZE: usize = 1 << (WINDOW_BITS - 1);
/// Where shared memory and the parameters appear among generic addresses.
pub(crate) const SHARED_WINDOW: u64 = 1;
pub(crate) const PARAM_WINDOW: u64 = 2;

/// Locks a mutex even after a panic, which has been reported already.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub(crate) struct Contents {
    pub bytes: Vec<u8>,
    pub written: Written,
}

pub(crate) struct Allocation {
    pub base: u64,
    pub size: usize,
    pub device: usize,
    /// Locked for one warp-level access at a time. Empty until its stream reaches the allocation,
    /// and once freed.
    pub contents: Mutex<Contents>,
    pub history: Mutex<History>,
}

struct Heap {
    live: BTreeMap<u64, Arc<Allocation>>,
    next_window: u64,
}

static HEAP: Mutex<Heap> =
    Mutex::new(Heap { live: BTreeMap::new(), next_window: PARAM_WINDOW + 1 });

impl Allocation {
    /// Takes an address, which has no memory behind it until [`Self::commit`].
    pub fn reserve(device: usize, size: usize) -> Arc<Self> {
        let mut heap = lock(&HEAP);
        let window = heap.next_window;
        heap.next_window += 1;
        // Mid-window, so that an underrun is blamed on this allocation, and aligned no better than
        // the driver promises.
        let base = (window << WINDOW_BITS) + MAX_SIZE as u64 + 256;
        let (contents, history) = Default::default();
        let allocation = Arc::new(Self { base, size, device, contents, history });
        heap.live.insert(window, Arc::clone(&allocation));
        allocation
    }

    pub fn commit(&self) -> Result {
        let mut bytes = Vec::new();
        if bytes.try_reserve_exact(self.size).is_err() {
            bail!(OutOfMemory, "the host has no room for {} bytes", self.size);
        }
        bytes.resize(self.size, GARBAGE);
        *lock(&self.contents) = Contents { bytes, written: Written::new(self.size) };
        Ok(())
    }

    pub fn release(&self) {
        lock(&HEAP).live.remove(&(self.base >> WINDOW_BITS));
        *lock(&self.contents) = Contents::default();
    }
}

/// Allocates `size` bytes of garbage on device 0, outside any stream, and returns their address.
pub fn allocate(size: usize) -> Result<u64> {
    let allocation = Allocation::reserve(0, size);
    allocation.commit().map(|()| allocation.base)
}

pub fn free(address: u64) -> Result {
    find(address).map(|allocation| allocation.release())
}

/// Lends the host `size` bytes at `address`, which must all have been written.
pub fn read<R>(address: u64, size: usize, work: impl FnOnce(&[u8]) -> R) -> Result<R> {
    with_contents(address, size, |contents, range| {
        contents.written.check(range.clone()).map(|()| work(&contents.bytes[range]))
    })?
}

/// Lends the host `size` bytes at `address` to fill.
pub fn write(address: u64, size: usize, work: impl FnOnce(&mut [u8])) -> Result {
    with_contents(address, size, |contents, range| {
        contents.written.mark(range.clone());
        work(&mut contents.bytes[range]);
    })
}

/// Bytes that have not been written may be copied, and then count as unwritten at `to` too.
pub(crate) fn copy(to: u64, from: u64, size: usize) -> Result {
    // Staged, because both ends may be in one allocation and so behind one lock.
    let (bytes, gaps) = with_contents(from, size, |contents, range| {
        let mut gaps = vec![false; size];
        contents.written.gaps(range.clone()).for_each(|offset| gaps[offset - range.start] = true);
        (contents.bytes[range].to_vec(), gaps)
    })?;
    write(to, size, |to| to.copy_from_slice(&bytes))?;
    with_contents(to, size, |contents, range| {
        range.zip(gaps).filter(|&(_, gap)| gap).for_each(|(at, _)| contents.written.unmark(at));
    })
}

fn with_contents<R>(
    address: u64,
    size: usize,
    work: impl FnOnce(&mut Contents, Range<usize>) -> R,
) -> Result<R> {
    let allocation = find(address)?;
    let mut contents = lock(&allocation.contents);
    let range = checked_range(address.wrapping_sub(allocation.base), size, contents.bytes.len())?;
    Ok(work(&mut contents, range))
}

/// The usable allocation whose window holds `address`.
pub(crate) fn find(address: u64) -> Result<Arc<Allocation>> {
    let window = address >> WINDOW_BITS;
    let heap = lock(&HEAP);
    let allocation = match heap.live.get(&window) {
        Some(allocation) => Arc::clone(allocation),
        None if window > PARAM_WINDOW && window < heap.next_window => {
            bail!(IllegalAddress, "{address:#x} is in freed memory")
        }
        None => bail!(IllegalAddress, "{address:#x} is not in global memory"),
    };
    drop(heap);
    if lock(&allocation.contents).bytes.is_empty() {
        bail!(IllegalAddress, "{address:#x} is used before its stream has allocated it");
    }
    Ok(allocation)
}

pub(crate) fn checked_range(offset: u64, size: usize, length: usize) -> Result<Range<usize>> {
    let start = offset as usize;
    match start.checked_add(size) {
        Some(end) if end <= length => Ok(start..end),
        _ => bail!(
            IllegalAddress,
            "out of bounds: {size} bytes at offset {} of {length}",
            offset as i64
        ),
    }
}
