//! Inputs, and comparisons of values and gradients.

use std::sync::LazyLock;

use candle_core::{DType, Device, Result, Tensor, Var};

pub static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::cuda_if_available(0).unwrap());

pub const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];

/// Sixteenths from -1.5 to 1.5, zero included, which every float dtype holds exactly. Each test has
/// a thread of its own, and so the same values on every run.
pub fn random(dims: &[usize], dtype: DType) -> Result<Tensor> {
    from_fn(dims, dtype, |rng| f64::from(rng.i8(-24..=24)) / 16.0)
}

/// A third of them are 1.
pub fn flags(dims: &[usize], dtype: DType) -> Result<Tensor> {
    from_fn(dims, dtype, |rng| f64::from(rng.u8(..3) == 0))
}

fn from_fn(dims: &[usize], dtype: DType, draw: fn(&mut fastrand::Rng) -> f64) -> Result<Tensor> {
    thread_local!(static SEED: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    let mut rng = fastrand::Rng::with_seed(SEED.replace(SEED.get() + 1));
    let values = (0..dims.iter().product()).map(|_| draw(&mut rng)).collect();
    Tensor::from_vec(values, dims, &Device::Cpu)?.to_dtype(dtype)?.to_device(&DEVICE)
}

/// In f64 on the CPU.
pub fn exact(tensor: &Tensor) -> Result<Tensor> {
    tensor.to_device(&Device::Cpu)?.to_dtype(DType::F64)
}

pub fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    exact(tensor)?.flatten_all()?.to_vec1()
}

/// Within a few roundings of the largest finite element, or of 1.
pub fn assert_close(got: &Tensor, expected: &Tensor, what: &str) -> Result<()> {
    assert_eq!(got.dims(), expected.dims(), "{what}");
    let tolerance = match got.dtype() {
        DType::F16 => 2e-3,
        DType::BF16 => 1.6e-2,
        DType::F32 => 2e-6,
        _ => 1e-13,
    };
    let (got, expected) = (values(got)?, values(expected)?);
    let scale = expected.iter().filter(|e| e.is_finite()).fold(1.0, |max, e| e.abs().max(max));
    for (index, (got, expected)) in got.into_iter().zip(expected).enumerate() {
        let close = got == expected || (got - expected).abs() <= tolerance * scale;
        assert!(close, "{what}: element {index} is {got}, but should be {expected}");
    }
    Ok(())
}

/// Compares `ours` with `reference` in f64: the result, and each input's gradient under random
/// upstream ones. Returns our result.
pub fn assert_matches(
    what: &str,
    inputs: &[Tensor],
    ours: impl Fn(&[Tensor]) -> Result<Tensor>,
    reference: impl Fn(&[Tensor]) -> Result<Tensor>,
) -> Result<Tensor> {
    let variable = |tensor: &Tensor| Var::from_tensor(tensor).map(Var::into_inner);
    let narrow = inputs.iter().map(variable).collect::<Result<Vec<_>>>()?;
    let wide = inputs.iter().map(|t| variable(&exact(t)?)).collect::<Result<Vec<_>>>()?;
    let (got, expected) = (ours(&narrow)?, reference(&wide)?);
    assert_close(&got, &expected, what)?;

    let upstream = random(got.dims(), got.dtype())?;
    let gradients = (&got * &upstream)?.backward()?;
    let expected = (expected * exact(&upstream)?)?.backward()?;
    for (index, (narrow, wide)) in narrow.iter().zip(&wide).enumerate() {
        let (got, expected) = (gradients.get(narrow).unwrap(), expected.get(wide).unwrap());
        assert_close(got, expected, &format!("{what}, gradient {index}"))?;
    }
    Ok(got)
}
