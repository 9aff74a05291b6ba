//! Bad input gets an error that says what is wrong, and nothing is written.

use std::fmt::Debug;

use anyhow::Result;
use lookback::{Carry, Device, Stream, View, ViewMut};
use ndarray::{SliceInfoElem, array, s};

use crate::support::harness::Suite;
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.every_device: bad_axes, bad_shapes, bad_scan_options, bad_carries, bad_views, bad_strides, sizes_that_cannot_exist);
    tests!(suite.cuda: buffers_of_another_device);
}

#[track_caller]
pub fn refused<T: Debug>(result: lookback::Result<T>, parts: &[&str]) {
    let message = result.expect_err("the call was accepted").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

fn bad_axes(stream: &Stream) -> Result<()> {
    let (x, mut y) = (stream.zeros::<i32>(&[2, 2])?, stream.upload(&array![[1, 2], [3, 4]])?);
    let range = "Expected scan axis in the range [-2, 2)";
    refused(stream.cumsum(&x, -3).run_into(&mut y), &["cumsum", range, "got -3"]);
    refused(stream.cumprod(&x, 2_i64).run(), &["cumprod", range, "got 2"]);
    refused(stream.cumsum_in_place(&mut y, usize::MAX).run(), &[range, &usize::MAX.to_string()]);
    refused(stream.cumsum(&x, i64::MIN).run(), &[range]);
    refused(stream.cumsum(&x, &array![0]).run_into(&mut y), &["axis must be a scalar", "[1]"]);
    refused(stream.cumsum(&stream.zeros::<f32>(&[0, 3])?, 2).run(), &[range]);
    refused(stream.cummax(&x, 2).run_with_indices(), &["cummax", range]);
    refused(stream.logcumsumexp(&[1.0_f32], 1).grad(1.0), &["logcumsumexp", "[-1, 1)"]);
    refused(
        stream.linear_recurrence(&array![[0.5]], 1.0_f32, -3).run(),
        &["linear_recurrence", range],
    );
    for axis in [0, -1, 100] {
        refused(stream.cumsum(1.0_f32, axis).run(), &["range [0, 0)"]);
        refused(stream.cummin(1.0_f32, axis).run(), &["cummin", "range [0, 0)"]);
    }
    assert_eq!(stream.download_vec(&y)?, [1, 2, 3, 4]);
    Ok(())
}

fn bad_shapes(stream: &Stream) -> Result<()> {
    let zeros = |shape: &[usize]| stream.zeros::<f32>(shape);
    let (x, mut y) = (zeros(&[2, 3])?, stream.upload_slice(&[7.0; 6], &[3, 2])?);
    refused(stream.xdivy(&x, &zeros(&[2])?).run_into(&mut y), &["xdivy", "[2, 3]", "[2]"]);
    refused(stream.xdivy(&x, 1.0).run_into(&mut y), &["xdivy", "[2, 3]", "[3, 2]"]);
    refused(stream.xdivy(&zeros(&[2])?, 1.0).run_into(&mut y), &["[2]", "[3, 2]"]);
    refused(stream.cumsum(&x, 0).run_into(&mut y), &["cumsum", "[2, 3]", "[3, 2]"]);
    refused(stream.upload_into(&x, &mut y), &["upload_into", "[2, 3]", "[3, 2]"]);
    refused(stream.upload_into(&[0.0; 5], &mut y), &["[5]", "[3, 2]"]);
    refused(stream.download_into(&x, &mut [0.0; 7]), &["download_into", "[2, 3]", "[7]"]);
    refused(stream.download_scalar(&x), &["download_scalar", "[2, 3]"]);
    refused(stream.upload_slice(&[1, 2, 3], &[2, 2]), &["upload_slice", "[3]", "[2, 2]"]);
    assert_eq!(stream.download_vec(&y)?, [7.0; 6]);

    let (column, row) = (zeros(&[64, 1])?, zeros(&[64])?);
    refused(
        stream.sigmoid_cross_entropy(&column, &row).run(),
        &["sigmoid_cross_entropy", "[64, 1]", "[64]"],
    );
    assert_eq!(
        stream.sigmoid_cross_entropy(column.broadcast_to(&[64, 64])?, &row).run()?.shape(),
        [64, 64]
    );
    Ok(())
}

fn bad_scan_options(stream: &Stream) -> Result<()> {
    let zeros = |shape: &[usize]| stream.zeros::<f32>(shape);
    let (x, row, mut y) = (zeros(&[2, 3])?, zeros(&[3])?, stream.upload_slice(&[7.0; 6], &[2, 3])?);
    let scan = || stream.logcumsumexp(&x, 1);
    let op = "logcumsumexp";
    refused(scan().segment_starts(&[true; 2]).run_into(&mut y), &[op, "flags", "[2]", "[2, 3]"]);
    refused(scan().segment_ends(&array![[[1_u8]]]).run_into(&mut y), &[op, "flags", "[1, 1, 1]"]);
    refused(scan().segment_offsets(&array![[0, 1]]).run_into(&mut y), &[op, "offsets", "[1, 2]"]);
    refused(scan().segment_offsets(1).run_into(&mut y), &[op, "offsets", "1-D"]);
    refused(scan().initial(&row).run_into(&mut y), &[op, "initial", "[3]", "[2]"]);
    refused(scan().initial(&x).run_into(&mut y), &[op, "initial", "[2, 3]", "[2, 1]"]);
    refused(scan().grad_into(&[0.0; 2], &mut y), &[op, "upstream", "[2]", "[2, 3]"]);
    refused(scan().with_output(&row).grad_into(1.0, &mut y), &[op, "with_output", "[3]"]);
    refused(stream.cummax(&x, 1).run_with_indices_into(&mut y, &mut [0; 5]), &["cummax", "[5]"]);

    let op = "linear_recurrence";
    refused(stream.linear_recurrence(&[0.5; 2], &x, 1).run_into(&mut y), &[op, "[2]", "[2, 3]"]);
    refused(
        stream.linear_recurrence_in_place(&zeros(&[4, 1, 1])?, &mut y, 1).run(),
        &[op, "[4, 2, 3]"],
    );
    let (mut da, mut dinitial) = ([7.0; 3], [7.0; 3]);
    let scan = stream.linear_recurrence(&row, &x, 1);
    refused(scan.grad_into(1.0, &mut da, &mut y, &mut dinitial), &[op, "[2]", "[3]"]);
    assert_eq!((stream.download_vec(&y)?, da, dinitial), (vec![7.0; 6], [7.0; 3], [7.0; 3]));
    Ok(())
}

fn bad_carries(stream: &Stream) -> Result<()> {
    let (x, mut carry) = (array![[1, 2], [3, 4]], Carry::new());
    let mut y = stream.upload(&x)?;
    refused(stream.cumsum(&x, 2).run_carrying(&mut y, &mut carry), &["cumsum", "axis"]);
    refused(carry.values(stream), &["Carry::values", "new"]);
    let mut three = Carry::from_values(stream, &[1, 2, 3])?;
    refused(
        stream.cummin(&x, 1).run_carrying(&mut y, &mut three),
        &["cummin", "carry", "[3]", "[2]"],
    );
    assert_eq!(stream.download_vec(&three.values(stream)?)?, [1, 2, 3]);

    stream.cumsum_in_place(&mut y, 1).run_carrying(&mut carry)?;
    refused(stream.cummax(&x, 1).run_carrying(&mut y, &mut carry), &["cummax", "cumsum"]);
    refused(
        stream.cumsum(&[1, 2], 0).run_carrying(&mut [0; 2], &mut carry),
        &["cumsum", "[2]", "[]"],
    );
    refused(stream.cumsum(&x, 1).run_carrying(&mut [0; 3], &mut carry), &["cumsum", "[3]"]);
    let scan = stream.cumsum(&x, 1).segment_offsets(&[3]).validate();
    refused(scan.run_carrying(&mut y, &mut carry), &["cumsum", "index 0"]);
    assert_eq!(stream.download_vec(&y)?, [1, 3, 3, 7]);
    assert_eq!(stream.download_vec(&carry.values(stream)?)?, [3, 7]);
    Ok(())
}

fn bad_views(stream: &Stream) -> Result<()> {
    let mut x = stream.zeros::<f32>(&[2, 3])?;
    refused(x.reshape(&[4]), &["reshape", "[2, 3]", "[4]"]);
    refused(x.set_shape(&[4]), &["set_shape", "[2, 3]", "[4]"]);
    refused(x.transpose().reshape(&[6]), &["reshape", "without a copy"]);
    refused(x.slice(s![.., 1..])?.reshape(&[4]), &["without a copy"]);
    refused(x.slice(s![..]), &["slice", "2 axes"]);
    refused(x.slice(s![2, ..]), &["index 2", "axis 0"]);
    refused(x.slice(s![.., ..4]), &["index 4", "axis 1"]);
    refused(x.slice(s![.., isize::MIN..]), &["axis 1"]);
    refused(x.slice([SliceInfoElem::Slice { start: 0, end: None, step: 0 }; 2]), &["step 0"]);
    assert_eq!(x.slice(s![..;isize::MIN, ..;isize::MAX])?.shape(), [1, 1]);
    for axes in [&[0][..], &[0, 0], &[0, 2]] {
        refused(x.permute(axes), &["permute", &format!("{axes:?}")]);
    }
    for shape in [&[3][..], &[2, 1], &[4, 3]] {
        refused(x.broadcast_to(shape), &["broadcast_to", "[2, 3]", &format!("{shape:?}")]);
    }
    Ok(())
}

fn bad_strides(stream: &Stream) -> Result<()> {
    let mut x = stream.upload(&array![[0, 1, 2], [3, 4, 5]])?;
    for (shape, strides, offset, reason) in [
        (&[2, 3][..], &[3, 1][..], 1, "from 1 to 6"),
        (&[2], &[-1], 0, "from -1 to 0"),
        (&[], &[], 6, "from 6 to 6"),
        (&[3, 3], &[isize::MAX, isize::MIN], usize::MAX, "has 6 elements"),
        (&[2, 3], &[1], 0, "1 strides"),
        (&[1 << 40, 1 << 40], &[0, 0], 0, "too large"),
    ] {
        refused(View::strided(&x, shape, strides, offset), &["strided", reason]);
    }
    refused(View::strided(x.transpose(), &[1], &[1], 0), &["not contiguous"]);
    for strides in [[0, 1], [1, 1], [-1, 1]] {
        refused(ViewMut::strided(&mut x, &[2, 2], &strides, 1), &["overlap"]);
    }
    assert_eq!(stream.download_vec(View::strided(&x, &[2, 2], &[1, 1], 1)?)?, [1, 2, 2, 3]);
    assert_eq!(stream.download_vec(View::strided(&x, &[1, 2], &[isize::MIN, -5], 5)?)?, [5, 0]);
    assert_eq!(stream.download_vec(View::strided(&x, &[0, 9], &[isize::MAX; 2], 99)?)?, []);
    Ok(())
}

fn sizes_that_cannot_exist(stream: &Stream) -> Result<()> {
    let one = stream.zeros::<f64>(&[1, 1])?;
    for shape in [[1 << 32, 1 << 32], [usize::MAX, 0], [1 << 60, 1]] {
        refused(stream.zeros::<f64>(&shape), &["zeros", "too large"]);
        refused(stream.upload_slice::<f64>(&[], &shape), &["too large"]);
        refused(one.broadcast_to(&shape), &["too large"]);
        refused(one.reshape(&shape), &["too large"]);
    }
    let (tall, wide) = (one.broadcast_to(&[1 << 50, 1])?, one.broadcast_to(&[1, 1 << 50])?);
    refused(stream.xdivy(&tall, &wide).run(), &["xdivy", "too large"]);
    refused(stream.cumsum(&tall, 0).run(), &["cumsum", "could not allocate"]);
    refused(stream.download(&tall), &["download", "could not allocate"]);
    assert_eq!(stream.download_scalar(&one)?, 0.0);
    Ok(())
}

fn buffers_of_another_device(gpu: &Stream) -> Result<()> {
    let cpu = Device::cpu().stream()?;
    let (on_gpu, mut on_cpu) = (gpu.upload(&[1, 2])?, cpu.upload(&[3, 4])?);
    refused(cpu.cumsum(&on_gpu, 0).run_into(&mut on_cpu), &["cumsum", "CUDA device 0", "CPU"]);
    refused(gpu.cumsum(&on_gpu, 0).run_into(&mut on_cpu), &["CUDA device 0", "CPU"]);
    refused(cpu.download(&on_gpu), &["download", "CUDA device 0"]);
    refused(
        cpu.cumsum(&[1, 2], 0).segment_offsets(&on_gpu).run_into(&mut on_cpu),
        &["cumsum", "CUDA device 0"],
    );
    let mut carry = Carry::new();
    gpu.cumsum(&on_gpu, 0).run_carrying(&mut [0; 2], &mut carry)?;
    refused(
        cpu.cumsum(&[1, 2], 0).run_carrying(&mut on_cpu, &mut carry),
        &["cumsum", "CUDA device 0"],
    );
    assert_eq!(gpu.download_scalar(&carry.values(gpu)?)?, 3);
    assert_eq!(cpu.download_vec(&on_cpu)?, [3, 4]);
    Ok(())
}
