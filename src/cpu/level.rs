//! Run-time choice of the instruction set.

use std::sync::LazyLock;

use fearless_simd::{Simd, SimdBase};

use crate::{Error, Result};

/// The x86-64 levels that `LOOKBACK_SIMD` can name, narrowest first.
const LEVELS: [&str; 3] = ["sse2", "avx2", "avx512"];

/// The widest level allowed, as an index into `LEVELS`.
pub static CAP: LazyLock<Result<usize>> = LazyLock::new(|| {
    let Some(name) = std::env::var_os("LOOKBACK_SIMD").filter(|name| !name.is_empty()) else {
        return Ok(LEVELS.len());
    };
    LEVELS.iter().position(|&level| name == level).ok_or_else(|| Error::InvalidOption {
        op: "stream",
        problem: format!("LOOKBACK_SIMD is {name:?}, but must be one of {LEVELS:?}"),
    })
});

/// Runs `$body` with `$simd` bound to the best level this CPU has. `fearless_simd::dispatch!`
/// would also build every loop for SSE4.2, which costs build time and few CPUs stop at.
macro_rules! with_simd {
    ($simd:pat => $body:expr) => {{
        let level = fearless_simd::Level::new();
        #[cfg(target_arch = "x86_64")]
        let cap = *$crate::cpu::level::CAP.as_ref().unwrap_or(&0);
        #[cfg(target_arch = "x86_64")]
        if let Some(token @ $simd) = level.as_avx512().filter(|_| cap >= 2) {
            fearless_simd::Simd::vectorize(token, #[inline(always)] move || $body)
        } else if let Some(token @ $simd) = level.as_avx2().filter(|_| cap >= 1) {
            fearless_simd::Simd::vectorize(token, #[inline(always)] move || $body)
        } else if let Some(token @ $simd) = level.as_sse2() {
            fearless_simd::Simd::vectorize(token, #[inline(always)] move || $body)
        } else {
            unreachable!("every x86-64 CPU has SSE2")
        }
        #[cfg(not(target_arch = "x86_64"))]
        fearless_simd::dispatch!(level, $simd => $body)
    }};
}
pub(super) use with_simd;

#[inline(always)]
pub fn register_bytes<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

/// It is slow to shuffle between the halves of a register, and quick to transpose within them.
#[inline]
pub fn is_avx2() -> bool {
    with_simd!(simd => register_bytes(simd)) == 32
}

/// So large a result would leave the cache before anything could use it.
pub const MIN_STREAMED_BYTES: usize = 32 << 20;

/// Bytes: far enough to cover the latency of memory.
pub const FETCH_AHEAD: isize = 4096;

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast())
    };
    let _ = address;
}

/// Writes a large result without first reading the lines that it replaces, where `to` allows that.
///
/// # Safety
/// As for `to.write(value)`. The thread calls [`finish_streaming`] before anything else uses that memory.
#[inline(always)]
pub unsafe fn stream<T: bytemuck::Pod>(to: *mut T, value: T) {
    // SAFETY: the caller's promise, and the pieces are aligned.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if to.addr().is_multiple_of(16) {
            let (pieces, []) = bytemuck::bytes_of(&value).as_chunks::<16>() else { unreachable!() };
            for (k, &piece) in pieces.iter().enumerate() {
                std::arch::x86_64::_mm_stream_si128(
                    to.byte_add(16 * k).cast(),
                    bytemuck::cast(piece),
                );
            }
            return;
        }
        to.write(value)
    }
}

#[inline(always)]
pub fn finish_streaming() {
    // SAFETY: every x86-64 CPU has SSE.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
}
