//! Scans and their gradients, against candle's own ops and autograd.

use candle_core::{D, DType, Result, Tensor, Var};
use lookback_candle::{cumprod, cumsum, linear_recurrence, logcumsumexp};

use crate::reference::{Case, OPS, Op, Segments};
use crate::support::{DEVICE, FLOATS, assert_close, assert_matches, exact, flags, random, values};

const DIMS: [usize; 3] = [3, 5, 4];

fn check(case: &Case, inputs: &[Tensor]) -> Result<Tensor> {
    let what = format!("{case:?} of {inputs:?}");
    assert_matches(&what, inputs, |inputs| case.ours(inputs), |inputs| case.looped(inputs))
}

/// The case's arrays, of shape `DIMS`, and an initial state of the shape given.
fn inputs(case: &Case, state: Option<&[usize]>, dtype: DType) -> Result<Vec<Tensor>> {
    let shapes = vec![&DIMS[..]; case.arity()].into_iter().chain(state);
    shapes.map(|dims| random(dims, dtype)).collect()
}

#[test]
fn cumsum_matches_candles_own() -> Result<()> {
    let shapes: [&[usize]; 3] = [&[300], &[7, 70], &[3, 33, 5]];
    for (dims, dtype) in shapes.into_iter().flat_map(|s| [(s, DType::F32), (s, DType::F64)]) {
        for dim in 0..dims.len() {
            let (what, x) = (format!("{dims:?} along {dim}"), [random(dims, dtype)?]);
            assert_matches(&what, &x, |x| cumsum(&x[0], dim).run(), |x| x[0].cumsum(dim))?;
        }
    }
    Ok(())
}

#[test]
fn every_combination_of_options_matches_a_loop() -> Result<()> {
    for (op, dim) in OPS.into_iter().flat_map(|op| [0, 1, 2].map(|dim| (op, dim))) {
        let mut rows = DIMS.to_vec();
        rows.remove(dim);
        for (exclusive, reverse) in [(false, false), (false, true), (true, false), (true, true)] {
            let (starts, ends) = (flags(&DIMS, DType::U8)?, flags(&DIMS[1..], DType::U8)?);
            for segments in [Segments::None, Segments::Starts(starts), Segments::Ends(ends)] {
                let case = Case { op, dim, exclusive, reverse, segments };
                check(&case, &inputs(&case, None, DType::F64)?)?;
                check(&case, &inputs(&case, Some(&rows), DType::F64)?)?;
            }
        }
    }
    Ok(())
}

#[test]
fn initial_states_broadcast() -> Result<()> {
    let states: [(usize, &[usize]); 7] =
        [(0, &[4]), (1, &[]), (1, &[4]), (1, &[3, 1]), (1, &[3, 1, 4]), (2, &[5]), (2, &[1, 5, 1])];
    for (op, (dim, state)) in OPS.into_iter().flat_map(|op| states.map(|state| (op, state))) {
        let case = Case::plain(op, dim);
        check(&case, &inputs(&case, Some(state), DType::F64)?)?;
    }
    Ok(())
}

#[test]
fn every_float_dtype_is_kept() -> Result<()> {
    for (op, dtype) in OPS.into_iter().flat_map(|op| FLOATS.map(|dtype| (op, dtype))) {
        let case = Case::plain(op, 1);
        assert_eq!(check(&case, &inputs(&case, Some(&[3, 4]), dtype)?)?.dtype(), dtype);
    }
    Ok(())
}

#[test]
fn a_recurrence_broadcasts_and_takes_f32_factors_for_halves() -> Result<()> {
    let shapes: [[&[usize]; 2]; 4] =
        [[&DIMS, &[]], [&DIMS, &[4]], [&[5, 1], &DIMS], [&[3, 1, 4], &[5, 1]]];
    for [b, a] in shapes {
        check(&Case::plain(Op::Recurrence, 1), &[random(b, DType::F64)?, random(a, DType::F64)?])?;
    }
    for dtype in [DType::F16, DType::BF16] {
        let inputs = [random(&DIMS, dtype)?, random(&DIMS, DType::F32)?];
        assert_eq!(check(&Case::plain(Op::Recurrence, 1), &inputs)?.dtype(), dtype);
    }
    // A dimension counted from the end is one of the result's.
    let (a, b) = (random(&DIMS, DType::F32)?, random(&[4], DType::F32)?);
    let [from_end, from_start] =
        [linear_recurrence(&a, &b, D::Minus2), linear_recurrence(&a, &b, 1)].map(|scan| scan.run());
    assert_eq!(values(&from_end?)?, values(&from_start?)?);
    Ok(())
}

#[test]
fn strided_operands_match_a_loop() -> Result<()> {
    let views: [fn(&Tensor) -> Result<Tensor>; 4] = [
        |t| t.permute((2, 0, 1)),
        |t| t.narrow(0, 1, 2),
        |t| t.narrow(2, 1, 3)?.transpose(0, 1),
        |t| t.narrow(1, 2, 1)?.broadcast_as(&DIMS),
    ];
    for (op, view) in OPS.into_iter().flat_map(|op| views.map(|view| (op, view))) {
        let segments = Segments::Starts(view(&flags(&DIMS, DType::U8)?)?);
        let case = Case { segments, ..Case::plain(op, 1) };
        let viewed = |bases: &[Tensor]| {
            let mut inputs = bases.iter().map(view).collect::<Result<Vec<_>>>()?;
            inputs[case.arity()] = inputs[case.arity()].narrow(1, 1, 1)?;
            Ok::<_, candle_core::Error>(inputs)
        };
        let bases = inputs(&case, Some(&DIMS), DType::F64)?;
        let what = format!("{case:?}");
        assert_matches(&what, &bases, |t| case.ours(&viewed(t)?), |t| case.looped(&viewed(t)?))?;
    }
    Ok(())
}

#[test]
fn any_one_input_can_be_the_only_variable() -> Result<()> {
    for case in OPS.map(|op| Case::plain(op, 2)) {
        let constants = inputs(&case, Some(&[3, 5]), DType::F64)?;
        let wide = constants.iter().map(exact).collect::<Result<Vec<_>>>()?;
        for index in 0..constants.len() {
            // `backward` must go on through an op that made the input.
            let with = |others: &[Tensor], variable: &Tensor| {
                let mut inputs = others.to_vec();
                inputs[index] = variable.neg()?;
                Ok::<_, candle_core::Error>(inputs)
            };
            assert_matches(
                &format!("{case:?}, input {index}"),
                &constants[index..=index],
                |t| case.ours(&with(&constants, &t[0])?),
                |t| case.looped(&with(&wide, &t[0])?),
            )?;
        }
    }
    Ok(())
}

#[test]
fn integers_are_exact_and_wrap() -> Result<()> {
    macro_rules! check {
        ($($type:ty),*) => {$(
            let x = Tensor::new(&[3, <$type>::MAX, 2], &DEVICE)?;
            let (sum, product) = (<$type>::MAX.wrapping_add(3), <$type>::MAX.wrapping_mul(3));
            assert_eq!(cumsum(&x, 0).run()?.to_vec1::<$type>()?, [3, sum, sum + 2]);
            let products = cumprod(&x, 0).run()?.to_vec1::<$type>()?;
            assert_eq!(products, [3, product, product.wrapping_mul(2)]);
        )*};
    }
    check!(u32, i32, i64);

    let (bytes, start) = (Tensor::new(&[1_u8, 255, 1], &DEVICE)?, Tensor::new(7_u32, &DEVICE)?);
    assert_eq!(cumsum(&bytes, 0).initial(&start).run()?.to_vec1::<u32>()?, [8, 263, 264]);
    Ok(())
}

#[test]
fn logcumsumexp_masks_an_initial_state_and_keeps_a_large_ones_gradient() -> Result<()> {
    const MASK: f32 = f32::NEG_INFINITY;
    let x = Tensor::new(&[[MASK, 0.0], [512.0, 512.0]], &DEVICE)?.to_dtype(DType::BF16)?;
    let state = Var::from_tensor(&Tensor::new(&[MASK, 512.0], &DEVICE)?.to_dtype(DType::BF16)?)?;
    let gradients = logcumsumexp(&x, 1).initial(&state).run()?.backward()?;
    let expected = Tensor::new(&[0.0, 1.0 / 2.0 + 1.0 / 3.0], &DEVICE)?;
    assert_close(gradients.get(&state).unwrap(), &expected, "the state's gradient")
}

#[test]
fn an_empty_scan_gives_its_initial_state_a_gradient_of_zero() -> Result<()> {
    for case in OPS.map(|op| Case::plain(op, 1)) {
        let state = Var::ones(2, DType::F32, &DEVICE)?;
        let mut inputs = vec![Tensor::zeros((2, 0), DType::F32, &DEVICE)?; case.arity()];
        inputs.push(state.as_tensor().clone());
        let y = case.ours(&inputs)?;
        assert_eq!(y.dims(), [2, 0]);
        assert_eq!(values(y.backward()?.get(&state).unwrap())?, [0.0; 2], "{case:?}");
    }
    Ok(())
}

#[test]
fn a_row_too_long_for_candles_cumsum_has_the_right_gradient() -> Result<()> {
    const LENGTH: u32 = 200_000;
    let x = Var::ones(LENGTH as usize, DType::F32, &DEVICE)?;
    let y = cumsum(&x, 0).run()?;
    assert!(values(&y)?.into_iter().eq((1..=LENGTH).map(f64::from)));
    let dx = values(y.backward()?.get(&x).unwrap())?;
    assert!(dx.into_iter().eq((1..=LENGTH).rev().map(f64::from)));
    Ok(())
}
