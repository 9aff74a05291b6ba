//! Living inside another CUDA program.

mod capture;
mod memory;
mod streams;

use std::sync::Arc;

use anyhow::Result;
use lookback::cudarc::driver::{CudaContext, CudaSlice, CudaStream, LaunchConfig, PushKernelArg};
use lookback::cudarc::nvrtc::Ptx;

use crate::support::harness::Suite;

pub fn register(suite: &mut Suite) {
    capture::register(suite);
    memory::register(suite);
    streams::register(suite);
}

/// Enough for several tiles, and a whole number of the caller's blocks.
const LENGTH: usize = 20_480;

/// A context object of the caller's own.
fn context(tracks_events: bool) -> Result<Arc<CudaContext>> {
    let context = CudaContext::new(0)?;
    if !tracks_events {
        // SAFETY: the tests that ask for this keep each slice on its own stream.
        unsafe { context.disable_event_tracking() };
    }
    Ok(context)
}

/// The caller's kernel, which doubles each of `LENGTH` elements.
fn doubler(stream: &Arc<CudaStream>) -> Result<impl Fn(&mut CudaSlice<u32>) -> Result<()>> {
    const PTX: &str = "
        .version 7.0
        .target sm_75
        .address_size 64
        .visible .entry twice(.param .u64 data) {
            .reg .b32 %r<4>;
            .reg .b64 %rd<4>;
            ld.param.u64 %rd1, [data];
            mov.u32 %r1, %ctaid.x;
            mov.u32 %r2, %tid.x;
            mad.lo.s32 %r1, %r1, 1024, %r2;
            mul.wide.u32 %rd2, %r1, 4;
            add.s64 %rd3, %rd1, %rd2;
            ld.global.u32 %r3, [%rd3];
            add.s32 %r3, %r3, %r3;
            st.global.u32 [%rd3], %r3;
            ret;
        }";
    let function = stream.context().load_module(Ptx::from_src(PTX))?.load_function("twice")?;
    Ok(move |data: &mut CudaSlice<u32>| {
        assert_eq!(data.len(), LENGTH);
        let config = LaunchConfig::for_num_elems(LENGTH as u32);
        // SAFETY: the kernel takes one pointer, and each thread has an element.
        unsafe { stream.launch_builder(&function).arg(data).launch(config) }?;
        Ok(())
    })
}

/// `step`, twice that, and so on.
fn ramp(step: u32) -> Vec<u32> {
    (1..=LENGTH as u32).map(|i| i * step).collect()
}
