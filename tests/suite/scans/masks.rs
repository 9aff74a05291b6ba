//! `cumsum` of `bool` and `u8`, which turns a mask into offsets.

use anyhow::Result;
use fastrand::Rng;
use lookback::{Carry, Stream, Widen};
use ndarray::ArrayD;

use super::Op;
use super::case::{Case, small_cuts};
use super::kinds::Plain;
use crate::support::harness::Suite;
use crate::support::placed::Placed;
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(@each suite.every_device masks_and_bytes_are_counted: i32, i64, u32, u64);
    tests!(suite.every_device: masks_take_every_option);
}

fn masks_and_bytes_are_counted<U: Plain>(stream: &Stream) -> Result<()>
where
    bool: Widen<U>,
    u8: Widen<U>,
{
    let rng = &mut Rng::with_seed(size_of::<U>() as u64);
    for (i, (shape, axis)) in small_cuts().enumerate() {
        let as_mask = rng.bool();
        let bytes =
            ArrayD::from_shape_simple_fn(shape, || rng.u8(..=if as_mask { 1 } else { 255 }));
        let mut case = Case::<U>::new(Op::Sum, bytes.mapv(|byte| U::of(byte.into())), axis);
        (case.mode.exclusive, case.mode.reverse) = (rng.bool(), rng.bool());
        let scatter = (i % 3 == 0).then_some(&mut *rng);
        let y = if as_mask {
            let mask = Placed::new(stream, &bytes.mapv(|byte| byte != 0), scatter)?;
            case.mode.directed(stream.cumsum(mask.view()?, axis).output::<U>()).run()?
        } else {
            let bytes = Placed::new(stream, &bytes, scatter)?;
            case.mode.directed(stream.cumsum(bytes.view()?, axis).output::<U>()).run()?
        };
        case.reference().check(stream.download(&y)?.view())?;
    }
    Ok(())
}

fn masks_take_every_option(stream: &Stream) -> Result<()> {
    let (mut y, mut carry) = ([0; 4], Carry::new());
    let scan = stream.cumsum(&[true, true, false, true], 0).output::<i64>().initial(1 << 40);
    let scan = scan.segment_offsets(&[2]).exclusive();
    for expected in [[1 << 40, (1 << 40) + 1, 0, 0], [1, 2, 0, 0]] {
        scan.run_carrying(&mut y, &mut carry)?;
        assert_eq!(y, expected);
    }
    Ok(())
}
