//! The caller's streams.

use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use lookback::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};
use lookback::{Buffer, Device, Stream, View, ViewMut};

use super::{LENGTH, context, doubler, ramp};
use crate::errors::refused;
use crate::support::harness::Suite;
use crate::support::sim;
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.cuda:
        kernels_interleave,
        slices_of_other_streams_are_ordered,
        the_per_thread_stream_is_one_order,
        a_per_thread_slice_passes_between_threads,
        raw_pointers_and_streams,
    );
    tests!(suite.sim: an_adopted_stream_adds_no_calls);
}

fn kernels_interleave(ours: &Stream) -> Result<()> {
    let context = context(false)?;
    let theirs = [context.new_stream()?, context.default_stream(), context.per_thread_stream()];
    let adopted = theirs.into_iter().map(Stream::from_cudarc);
    for stream in adopted.chain([Ok(ours.clone())]) {
        let stream = stream?;
        let cuda = stream.cudarc_stream().context("it is on a GPU")?;
        let (double, mut data) = (doubler(cuda)?, cuda.clone_htod(&vec![1_u32; LENGTH])?);
        double(&mut data)?;
        stream.cumsum_in_place(&mut data, 0).run()?;
        double(&mut data)?;
        ensure!(cuda.clone_dtoh(&data)? == ramp(4));
    }
    Ok(())
}

fn slices_of_other_streams_are_ordered(stream: &Stream) -> Result<()> {
    for tracks_events in [false, true] {
        let context = context(tracks_events)?;
        let (first, second, third) =
            (context.new_stream()?, context.new_stream()?, context.new_stream()?);
        let (mut x, mut y) = (first.clone_htod(&vec![1_u32; LENGTH])?, second.alloc_zeros(LENGTH)?);
        // With events, cudarc lets any stream use a slice.
        let pick = |own| if tracks_events { &third } else { own };
        let (double_x, double_y) = (doubler(pick(&first))?, doubler(pick(&second))?);
        double_x(&mut x)?;
        double_y(&mut y)?;
        stream.cumsum(&x, 0).run_into(&mut y)?;
        double_x(&mut x)?;
        double_y(&mut y)?;
        drop(x);
        ensure!(CudaStream::clone_dtoh(pick(&second), &y)? == ramp(4));
    }
    Ok(())
}

fn the_per_thread_stream_is_one_order(_: &Stream) -> Result<()> {
    let cuda = context(false)?.per_thread_stream();
    let stream = &Stream::from_cudarc(cuda.clone())?;
    let ones = cuda.clone_htod(&vec![1_u32; LENGTH])?;
    let data = &Mutex::new(Buffer::from_cudarc(stream, ones, &[LENGTH])?);
    std::thread::scope(|scope| {
        // Each replaces the buffer that the last one made, and all use one workspace.
        let work = || {
            let mut data = data.lock().unwrap();
            stream.cumsum(&*data, 0).run().map(drop)?;
            stream.cummax(&*data, 0).run().map(|same| *data = same)
        };
        let threads = [(); 4].map(|()| scope.spawn(work));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    ensure!(stream.download_vec(&stream.cumsum(&*data.lock().unwrap(), 0).run()?)? == ramp(1));
    Ok(())
}

fn a_per_thread_slice_passes_between_threads(stream: &Stream) -> Result<()> {
    let cuda = context(false)?.per_thread_stream();
    let mut data = cuda.clone_htod(&vec![1_u32; LENGTH])?;
    Stream::from_cudarc(cuda.clone())?.cummax_in_place(&mut data, 0).run()?;
    stream.cumsum_in_place(&mut data, 0).run()?;
    let read = || Stream::from_cudarc(cuda.clone())?.download_vec(&data);
    ensure!(std::thread::scope(|scope| scope.spawn(read).join().unwrap())? == ramp(1));
    Ok(())
}

fn raw_pointers_and_streams(other: &Stream) -> Result<()> {
    let cuda = context(false)?.new_stream()?;
    let (x, mut y) = (cuda.clone_htod(&vec![3_u32; LENGTH])?, cuda.alloc_zeros::<u32>(LENGTH)?);
    let (from, to) = (x.device_ptr(&cuda).0, y.device_ptr_mut(&cuda).0);
    // SAFETY: the stream and the slices outlive all that is made of them, and are used in its order.
    unsafe {
        let stream = Stream::from_raw(0, cuda.cu_stream().cast())?;
        let mut output = ViewMut::<u32>::from_raw(&stream, to as _, LENGTH)?;
        let input = View::from_raw(&stream, from as _, LENGTH)?;
        other.cummax(&input, 0).run_into(&mut output)?;
        other.capture(|s| s.cumsum_in_place(&mut output, 0).run())?.launch()?;

        let misaligned = View::<u32>::from_raw(&stream, (from + 2) as _, 1)?;
        refused(stream.cumsum(misaligned, 0).run(), &["cumsum", "not a multiple of 4"]);
        refused(View::<u32>::from_raw(&stream, std::ptr::null(), 1), &["null"]);
        refused(View::<u32>::from_raw(&stream, from as _, usize::MAX), &["too large"]);
        refused(View::<u32>::from_raw(&Device::cpu().stream()?, from as _, 1), &["CPU"]);
        refused(Stream::from_raw(99, std::ptr::null_mut()), &["CUDA device 99"]);
    }
    ensure!(cuda.clone_dtoh(&y)? == ramp(3));
    Ok(())
}

fn an_adopted_stream_adds_no_calls(_: &Stream) -> Result<()> {
    let cuda = context(false)?.new_stream()?;
    let stream = Stream::from_cudarc(cuda.clone())?;
    let (x, mut y) = (cuda.alloc_zeros::<u32>(LENGTH)?, cuda.alloc_zeros(LENGTH)?);
    let mut call = || Ok(stream.cumsum(&x, 0).run_into(&mut y)?);
    call()?;
    let kinds = [c"cuLaunch", c"cuMem", c"cuEvent", c"cuStreamWait", c"cuStreamSync", c"cuCtxSync"];
    assert_eq!(sim::calls(kinds, call)?, [1, 0, 0, 0, 0, 0]);
    Ok(())
}
