//! What a buffer owns, and shares with the graphs that captured it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError};

use crate::cpu::HostMemory;
#[cfg(feature = "cuda")]
use crate::cuda::Allocation;
use crate::{Error, Result};

pub enum Storage {
    Cpu(HostMemory),
    #[cfg(feature = "cuda")]
    Cuda(Allocation),
}

#[derive(Clone)]
pub struct Memory(Arc<Shared>);

struct Shared {
    storage: Storage,
    /// A graph uses the memory without borrowing it, so from then on every call claims `turn`.
    captured: AtomicBool,
    turn: RwLock<()>,
}

/// Held for the length of a call.
#[allow(dead_code, reason = "dropping a guard is its use")]
pub enum Claim<'a> {
    Read(RwLockReadGuard<'a, ()>),
    Write(RwLockWriteGuard<'a, ()>),
}

impl Memory {
    pub fn new(storage: Storage) -> Self {
        Self(Arc::new(Shared { storage, captured: false.into(), turn: RwLock::default() }))
    }

    #[inline]
    pub fn address(&self) -> *mut u8 {
        match &self.0.storage {
            Storage::Cpu(memory) => memory.address(),
            #[cfg(feature = "cuda")]
            Storage::Cuda(allocation) => allocation.address as *mut u8,
        }
    }

    /// The GPU that holds it.
    #[inline]
    pub fn ordinal(&self) -> Option<usize> {
        #[cfg(feature = "cuda")]
        if let Some(allocation) = self.on_gpu() {
            return Some(allocation.lane.stream.context().ordinal());
        }
        None
    }

    #[cfg(feature = "cuda")]
    #[inline]
    pub fn on_gpu(&self) -> Option<&Allocation> {
        match &self.0.storage {
            Storage::Cpu(_) => None,
            Storage::Cuda(allocation) => Some(allocation),
        }
    }

    /// The allocation, unless it is on the CPU or a graph holds it too.
    #[cfg(feature = "cuda")]
    pub fn on_gpu_alone(&mut self) -> Option<&mut Allocation> {
        match &mut Arc::get_mut(&mut self.0)?.storage {
            Storage::Cpu(_) => None,
            Storage::Cuda(allocation) => Some(allocation),
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// A call that could conflict with a graph's use borrows the buffer only
    /// after the capture's own borrow has ended, so it sees the flag.
    pub fn mark_captured(&self) {
        self.0.captured.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_captured(&self) -> bool {
        self.0.captured.load(Ordering::Relaxed)
    }

    /// Refuses instead of waiting: under rayon, the holder may be further up this thread's stack.
    pub fn claim(&self, op: &'static str, writes: bool) -> Result<Claim<'_>> {
        fn taken<G>(attempt: Result<G, TryLockError<G>>) -> Option<G> {
            match attempt {
                Ok(guard) => Some(guard),
                Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) => None,
            }
        }
        let turn = &self.0.turn;
        let claim = if writes {
            taken(turn.try_write()).map(Claim::Write)
        } else {
            taken(turn.try_read()).map(Claim::Read)
        };
        claim.ok_or(Error::InUse { op })
    }
}
