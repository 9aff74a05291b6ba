//! The caller's device memory.

use anyhow::{Context, Result, ensure};
use lookback::cudarc::driver::{CudaContext, DevicePtr};
use lookback::{Buffer, Device, Stream, View, ViewMut};
use ndarray::array;

use super::{LENGTH, context, doubler, ramp};
use crate::errors::refused;
use crate::support::harness::Suite;
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.cuda: slices_take_any_layout, conversions_keep_the_address, a_refused_conversion_loses_nothing);
    suite.alone(&[("LOOKBACK_SIM_DEVICES", "2")], |suite| {
        tests!(suite.sim: memory_of_another_gpu);
    });
}

fn slices_take_any_layout(stream: &Stream) -> Result<()> {
    let cuda = stream.cudarc_stream().context("it is on a GPU")?;
    let (x, mut y) = (cuda.clone_htod(&[9, 9, 1, 2, 3, 4, 5, 6])?, cuda.alloc_zeros::<i32>(8)?);
    let (tail, mut middle) = (x.slice(1..), y.slice_mut(1..7));
    let input = View::strided(&tail, &[2, 3], &[-3, 1], 4)?;
    stream.cumsum(&input, 1).run_into(&mut ViewMut::strided(&mut middle, &[2, 3], &[1, 2], 0)?)?;
    assert_eq!(stream.download(input)?, array![[4, 5, 6], [1, 2, 3]].into_dyn());
    assert_eq!(stream.download_vec(&middle)?, [4, 1, 9, 3, 15, 6]);
    refused(View::strided(&tail, &[2, 3], &[3, 1], 2), &["has 7 elements", "from 2 to 7"]);
    refused(Device::cpu().stream()?.cumsum(&x, 0).run(), &["cumsum", "CUDA device 0", "CPU"]);
    assert_eq!(cuda.clone_dtoh(&y)?, [0, 4, 1, 9, 3, 15, 6, 0]);
    Ok(())
}

fn conversions_keep_the_address(stream: &Stream) -> Result<()> {
    let (theirs, reader) = (context(true)?.new_stream()?, context(true)?.new_stream()?);
    let (double, mut slice) = (doubler(&theirs)?, theirs.clone_htod(&vec![1_u32; LENGTH])?);
    double(&mut slice)?;
    let address = slice.device_ptr(&theirs).0;
    let mut buffer = Buffer::from_cudarc(stream, slice, &[1, LENGTH])?;
    stream.cumsum_in_place(&mut buffer, 1).run()?;
    let slice = buffer.into_cudarc(&theirs)?;
    ensure!(slice.device_ptr(&reader).0 == address && reader.clone_dtoh(&slice)? == ramp(2));

    // A context with one stream records no events, so the slice must be freed in that stream's order.
    let only = context(true)?.default_stream();
    let copy = only.clone_dtod(&stream.upload(&[1, 2])?.into_cudarc(&only)?)?;
    stream.synchronize()?;
    assert_eq!(only.clone_dtoh(&copy)?, [1, 2]);

    let empty = stream.zeros::<f32>(&[0, 3])?.into_cudarc(&theirs)?;
    assert_eq!(Buffer::from_cudarc(stream, empty, &[3, 0])?.shape(), [3, 0]);
    Ok(())
}

fn a_refused_conversion_loses_nothing(stream: &Stream) -> Result<()> {
    let (cpu, cuda) = (Device::cpu().stream()?, stream.cudarc_stream().context("it is on a GPU")?);
    let mut slice = stream.upload(&[1, 2, 3])?.into_cudarc(cuda)?;
    for (stream, shape, reason) in [(stream, [4], "has 3 elements"), (&cpu, [3], "CPU")] {
        let rejected =
            Buffer::from_cudarc(stream, slice, &shape).err().context("it was accepted")?;
        ensure!(rejected.to_string().contains(reason), "{rejected}");
        slice = *rejected.value;
    }
    refused(stream.capture(|s| s.cumsum(&slice, 0).run().map(drop)), &["Buffer::from_cudarc"]);

    let buffer = Buffer::from_cudarc(stream, slice, &[3])?;
    let graph = stream.capture(|s| s.cumsum(&buffer, 0).run().map(drop))?;
    let rejected = buffer.into_cudarc(cuda).err().context("a graph's buffer was given away")?;
    ensure!(rejected.to_string().contains("held by a graph"), "{rejected}");
    drop(graph);
    assert_eq!(stream.download_vec(&rejected.value.into_cudarc(cuda)?)?, [1, 2, 3]);
    refused(cpu.upload(&[1])?.into_cudarc(cuda).map_err(Into::into), &["on the CPU"]);
    Ok(())
}

fn memory_of_another_gpu(stream: &Stream) -> Result<()> {
    let cuda = CudaContext::new(1)?.default_stream();
    let (second, slice) = (Stream::from_cudarc(cuda.clone())?, cuda.clone_htod(&[1, 2])?);
    let buffer = second.cumsum(&slice, 0).run()?;
    refused(stream.cumsum(&slice, 0).run(), &["on CUDA device 1", "on CUDA device 0"]);
    refused(stream.cumsum(&buffer, 0).run(), &["on CUDA device 1", "on CUDA device 0"]);
    assert_eq!(stream.download_vec(&stream.cumsum(&[2, 2], 0).run()?)?, [2, 4]);
    assert_eq!(second.download_vec(&buffer)?, [1, 3]);
    refused(stream.upload(&[1])?.into_cudarc(&cuda).map_err(Into::into), &["on CUDA device 0"]);
    Ok(())
}
