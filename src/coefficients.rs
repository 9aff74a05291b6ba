//! Constants of `exp` and `log`, for the CPU and, through build.rs, for the kernels.
//!
//! Polynomials are Chebyshev fits, highest power first.

/// ln 2 in two parts. The high one is short, so that its product with an exponent is exact.
pub const LN2_HIGH_F32: f32 = 0.693_359_4;
pub const LN2_LOW_F32: f32 = -2.121_944_4e-4;
pub const LN2_HIGH_F64: f64 = 0.693_147_180_369_123_8;
pub const LN2_LOW_F64: f64 = 1.908_214_929_270_587_7e-10;

/// (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2.
pub const EXP_F32: [f32; 5] = [0.001392625, 0.008363233, 0.041666552, 0.16666576, 0.5];
pub const EXP_F64: [f64; 10] = [
    2.5100472505694996e-08,
    2.7620201591031547e-07,
    2.7557268276905696e-06,
    2.4801521057868204e-05,
    0.00019841269863171557,
    0.0013888888917367081,
    0.008333333333330039,
    0.041666666666623824,
    0.16666666666666669,
    0.5000000000000001,
];

/// (log(1 + t) - t) / t^2 for t in [0, 1].
pub const LOG1P_F32: [f32; 10] = [
    0.002801642,
    -0.017184267,
    0.049309973,
    -0.09139414,
    0.13033365,
    -0.16365153,
    0.19956708,
    -0.2499676,
    0.33333236,
    -0.5,
];

/// The same for 1 + t in [sqrt(1/2), sqrt(2)], fitted for the logarithm's least relative error.
#[allow(dead_code, reason = "build.rs uses it")]
pub const LOG1P_NEAR_F32: [f32; 9] = [
    -0.076356515,
    0.12763326,
    -0.13160583,
    0.14201553,
    -0.16623299,
    0.20001234,
    -0.25000823,
    0.3333333,
    -0.5,
];

/// 2 atanh(d / 2) / d as a polynomial in d^2, for |d| <= 0.344.
#[allow(dead_code, reason = "only the CPU uses it, not build.rs")]
pub const DOUBLE_ATANH_F32: [f32; 4] = [0.0023110153, 0.012496486, 0.08333336, 1.0];

/// (2 atanh(s) / s - 2) / s^2 as a polynomial in s^2, for |s| <= 1/3.
#[allow(dead_code, reason = "only the CPU uses it, not build.rs")]
pub const ATANH_F32: [f32; 4] = [0.268515, 0.2823662, 0.4000756, 0.6666664];
pub const ATANH_F64: [f64; 10] = [
    0.1616404561194353,
    0.08800738486144674,
    0.12001072809590713,
    0.13314144209654935,
    0.15385570064958623,
    0.18181789436132859,
    0.22222222717427864,
    0.2857142856710876,
    0.40000000000014585,
    0.6666666666666666,
];
