//! Transfers and views.

use anyhow::{Context, Result};
use fastrand::Rng;
use lookback::{Buffer, Device, Stream, View, ViewMut};
use ndarray::{ArcArray, Array2, ArrayD, NewAxis, array, s};

use crate::support::harness::Suite;
use crate::support::sample::{Sample, ensure_same};
use crate::support::strided::{Strided, random_shape, random_source};
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.every_device for numbers: transfers_keep_every_bit);
    tests!(suite.every_device:
        slices_follow_ndarray,
        reshapes_keep_row_major_order,
        flat_host_data_takes_the_buffers_shape,
        a_shared_ndarray_is_not_written_through,
    );
    tests!(suite.cuda: buffers_move_between_streams);
}

const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Device, Stream, Buffer<f32>, View<f32>, ViewMut<f32>, lookback::Error)>();
};

fn transfers_keep_every_bit<T: Sample>(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(12);
    let bits = |array: &ArrayD<T>| array.mapv(T::bits);
    for round in 0..20 {
        let shape = random_shape(rng, [50, 40_000][round % 2]);
        let source = random_source(rng, &shape);
        let (from, to) = (Strided::random(rng, &source), Strided::random(rng, &shape));
        let x = ArrayD::from_shape_simple_fn(&*from.parent, || T::from_bits(rng.u128(..)));
        let (x_buffer, x_host) = (stream.upload(&x)?, from.of_array(&x));
        let x_view = from.of_buffer(&x_buffer)?.broadcast_to(&shape)?;
        let x_host = x_host.broadcast(&*shape).context("broadcast")?;
        let mut placed = ArrayD::default(&*to.parent);
        to.of_array_mut(&mut placed).assign(&x_host);

        for copy in [
            stream.download(&x_view)?,
            stream.download(&stream.upload(&x_host)?)?,
            stream.download(&stream.upload(&x_view)?)?,
        ] {
            assert!(copy.is_standard_layout() && bits(&copy) == x_host.mapv(T::bits), "{from:?}");
        }
        let mut buffer = stream.zeros(&to.parent)?;
        stream.upload_into(&x_host, &mut to.of_buffer_mut(&mut buffer)?)?;
        assert!(bits(&stream.download(&buffer)?) == bits(&placed), "{from:?} into {to:?}");
        let mut host = ArrayD::default(&*to.parent);
        stream.download_into(&x_view, &mut to.of_array_mut(&mut host))?;
        assert!(bits(&host) == bits(&placed), "{from:?} into {to:?}");
    }
    Ok(())
}

fn slices_follow_ndarray(stream: &Stream) -> Result<()> {
    let host = Array2::from_shape_fn((5, 7), |(i, j)| (10 * i + j) as i32);
    let x = stream.upload(&host)?;
    macro_rules! check {
        ($($slice:expr),*) => {$(
            assert_eq!(stream.download(x.slice($slice)?)?, host.slice($slice).into_dyn());
        )*};
    }
    check!(
        s![.., -1],
        s![2, 3],
        s![1..4;-2, ..;3],
        s![-2.., NewAxis, ..-1;-4],
        s![5.., ..],
        s![..;100, 3..3]
    );
    assert_eq!(stream.download(x.transpose())?, host.t().into_dyn());
    Ok(())
}

fn reshapes_keep_row_major_order(stream: &Stream) -> Result<()> {
    let mut x = stream.upload_slice(&Vec::from_iter(0..48), &[4, 12])?;
    for (view, shape) in [
        (x.view(), &[2, 1, 3, 8][..]),
        (x.slice(s![.., ..6])?, &[2, 2, 3, 2]),
        (x.slice(s![.., ..;2])?, &[3, 8]),
        (x.slice(s![..;-1, ..;-1])?, &[6, 8]),
        (x.transpose(), &[3, 4, 4, 1]),
        (x.slice(s![0, ..])?.broadcast_to(&[6, 12])?, &[2, 3, 12]),
    ] {
        let reshaped = stream.download(view.reshape(shape)?)?;
        assert_eq!(reshaped.shape(), shape);
        ensure_same(&reshaped, &stream.download_vec(view)?)?;
    }
    x.set_shape(&[6, 8])?;
    assert_eq!(stream.download_scalar(x.slice(s![1, 0])?)?, 8);
    Ok(())
}

fn flat_host_data_takes_the_buffers_shape(stream: &Stream) -> Result<()> {
    let (mut x, mut host) = (stream.zeros(&[2, 3])?, vec![0; 6]);
    stream.upload_into(&[1, 2, 3, 4, 5, 6], &mut x)?;
    stream.download_into(x.transpose(), &mut host[..])?;
    assert_eq!(host, [1, 4, 2, 5, 3, 6]);
    Ok(())
}

fn a_shared_ndarray_is_not_written_through(stream: &Stream) -> Result<()> {
    let original = ArcArray::from(array![[1, 2], [3, 4], [5, 6], [7, 8], [9, 10]]);
    let mut column = original.clone().slice_move(s![..2, 1]);
    stream.cumsum_in_place(&mut column, 0).run()?;
    assert_eq!((column.to_vec(), original[[1, 1]]), (vec![2, 6], 4));
    Ok(())
}

fn buffers_move_between_streams(stream: &Stream) -> Result<()> {
    let other = Device::cuda(0)?.stream()?;
    let mut x = stream.upload(&vec![1_u64; 100_000])?;
    other.cumsum_in_place(&mut x, 0).run()?;
    let y = other.cumsum(&x, 0).run()?;
    drop((x, other));
    assert_eq!(stream.download_scalar(y.slice(s![-1])?)?, 5_000_050_000);
    Ok(())
}
