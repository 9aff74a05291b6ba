//! Page-locked host memory.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Result, bail};

/// Queued copies share it, so one that outlives `cuMemFreeHost` is a report and not a crash.
pub(crate) struct Pinned {
    /// Used only through `address`.
    _storage: Vec<u128>,
    pub address: usize,
    pub size: usize,
    freed: AtomicBool,
}

impl Pinned {
    pub fn new(size: usize) -> Result<Self> {
        let (mut storage, words) = (Vec::new(), size / size_of::<u128>() + 1);
        if storage.try_reserve_exact(words).is_err() {
            bail!(OutOfMemory, "the host has no room for {size} bytes");
        }
        storage.resize(words, u128::from_ne_bytes([super::GARBAGE; 16]));
        let address = storage.as_mut_ptr() as usize;
        Ok(Self { _storage: storage, address, size, freed: AtomicBool::new(false) })
    }

    pub fn free(&self) {
        self.freed.store(true, Ordering::Relaxed);
    }

    pub fn check_live(&self) -> Result {
        if self.freed.load(Ordering::Relaxed) {
            bail!(IllegalAddress, "{:#x} is in freed host memory", self.address);
        }
        Ok(())
    }
}
