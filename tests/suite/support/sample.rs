//! What the tests need to know of each element type.

use half::{bf16, f16};
use lookback::{Buffer, Number, Stream};
use num_complex::{Complex32, Complex64};

pub trait Sample: Number {
    const NAME: &str;
    const COMPLEX: bool = false;
    /// Bits of precision; 0 for an integer.
    const DIGITS: i32 = 0;
    /// Normal numbers lie in [2^MIN_EXPONENT, 2^MAX_EXPONENT).
    const MAX_EXPONENT: i32 = 0;
    const MIN_EXPONENT: i32 = 2 - Self::MAX_EXPONENT;

    /// Rounds; a real type drops the imaginary part.
    fn from_complex(z: Complex64) -> Self;
    fn to_complex(self) -> Complex64;

    fn of(x: f64) -> Self {
        Self::from_complex(x.into())
    }

    fn real(self) -> f64 {
        self.to_complex().re
    }

    /// The spacing of the type's values at `magnitude`.
    fn ulp(magnitude: f64) -> f64 {
        let exponent = ((magnitude.abs().to_bits() >> 52) as i32 - 1023)
            .clamp(Self::MIN_EXPONENT, Self::MAX_EXPONENT - 1);
        2f64.powi(exponent) * 2f64.powi(1 - Self::DIGITS)
    }

    fn from_bits(bits: u128) -> Self {
        bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<Self>()])
    }

    fn bits(self) -> u128 {
        let mut bytes = [0; 16];
        bytes[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(&self));
        u128::from_le_bytes(bytes)
    }
}

macro_rules! sample {
    ($type:ty, $name:literal, |$z:ident| $from:expr, |$x:ident| $to:expr $(, $constant:ident: $kind:ty = $value:expr)*) => {
        impl Sample for $type {
            const NAME: &str = $name;
            $(const $constant: $kind = $value;)*
            fn from_complex($z: Complex64) -> Self {
                $from
            }
            fn to_complex(self) -> Complex64 {
                let $x = self;
                $to.into()
            }
        }
    };
}
sample!(i32, "i32", |z| z.re as i32, |x| f64::from(x));
sample!(i64, "i64", |z| z.re as i64, |x| x as f64);
sample!(u32, "u32", |z| z.re as u32, |x| f64::from(x));
sample!(u64, "u64", |z| z.re as u64, |x| x as f64);
sample!(f16, "f16", |z| f16::from_f64(z.re), |x| x.to_f64(), DIGITS: i32 = 11, MAX_EXPONENT: i32 = 16);
sample!(bf16, "bf16", |z| bf16::from_f64(z.re), |x| x.to_f64(), DIGITS: i32 = 8, MAX_EXPONENT: i32 = 128);
sample!(f32, "f32", |z| z.re as f32, |x| f64::from(x), DIGITS: i32 = 24, MAX_EXPONENT: i32 = 128);
sample!(f64, "f64", |z| z.re, |x| x, DIGITS: i32 = 53, MAX_EXPONENT: i32 = 1024);
sample!(
    Complex32, "c32", |z| Complex32::new(z.re as f32, z.im as f32), |x| Complex64::new(x.re.into(), x.im.into()),
    DIGITS: i32 = 24, MAX_EXPONENT: i32 = 128, COMPLEX: bool = true
);
sample!(Complex64, "c64", |z| z, |x| x, DIGITS: i32 = 53, MAX_EXPONENT: i32 = 1024, COMPLEX: bool = true);

pub fn all<T: Sample>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&x| T::of(x)).collect()
}

/// Equal bits, the sign of zero included, except that any NaN matches any other.
pub fn ensure_same<'a, T: Sample>(
    found: impl IntoIterator<Item = &'a T, IntoIter: ExactSizeIterator>,
    expected: impl IntoIterator<Item = &'a T, IntoIter: ExactSizeIterator>,
) -> anyhow::Result<()> {
    let (found, expected) = (found.into_iter(), expected.into_iter());
    anyhow::ensure!(
        found.len() == expected.len(),
        "{} elements, not {}",
        found.len(),
        expected.len()
    );
    for (i, (a, b)) in found.zip(expected).enumerate() {
        let both_nan = a.to_complex().is_nan() && b.to_complex().is_nan();
        anyhow::ensure!(a.bits() == b.bits() || both_nan, "element {i} is {a:?}, not {b:?}");
    }
    Ok(())
}

/// Equal values, where a NaN equals any other.
pub fn ensure_equal<T: Sample>(
    stream: &Stream,
    found: &Buffer<T>,
    expected: &[f64],
) -> anyhow::Result<()> {
    // Adding 0 makes -0 into +0.
    let unsigned = |x: T| T::from_complex(x.to_complex() + 0.0);
    let found = Vec::from_iter(stream.download_vec(found)?.into_iter().map(unsigned));
    ensure_same(&found, &Vec::from_iter(all(expected).into_iter().map(unsigned)))
}
