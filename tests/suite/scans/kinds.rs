//! The types that a scan may have, and the ops of each, so that a test can pick its op at run time.

use half::{bf16, f16};
use lookback::form::{Extremum, Recurrence};
use lookback::{Scan, ScanInPlace, Stream, View, ViewMut};
use num_complex::{Complex32, Complex64};

use super::Op;
use crate::support::sample::Sample;

/// An element type, or a marker for a wider output (`To`) or a wider `a` (`By`).
pub trait Kind: Sized + 'static {
    type In: Sample;
    type Out: Sample;
    type Factor: Sample;
    const OPS: &[Op];

    fn start<'a>(
        op: Op,
        stream: &'a Stream,
        a: View<'a, Self::Factor>,
        x: View<'a, Self::In>,
        axis: usize,
    ) -> AnyScan<'a, Self>;

    fn start_in_place<'a>(
        op: Op,
        stream: &'a Stream,
        a: View<'a, Self::Factor>,
        x: &'a mut ViewMut<Self::In>,
        axis: usize,
    ) -> ScanInPlace<'a, Self::In>;
}

/// An element type that is all three.
pub trait Plain: Sample + Kind<In = Self, Out = Self, Factor = Self> {}
impl<T: Sample + Kind<In = T, Out = T, Factor = T>> Plain for T {}

pub enum AnyScan<'a, K: Kind> {
    Running(Scan<'a, K::In, K::Out>),
    Extremum(Scan<'a, K::In, K::Out, Extremum>),
    Recurrence(Scan<'a, K::In, K::Out, Recurrence<K::Factor>>),
}

macro_rules! kinds {
    ($ops:tt for $($kind:ty $(= $types:tt)?),*) => {
        $(kinds!(@one $ops $kind, $($types)? [$kind, $kind, $kind]);)*
    };
    (@one [$($op:ident)*] $kind:ty, [$in:ty, $out:ty, $factor:ty] $($_default:tt)?) => {
        #[allow(unreachable_patterns, unused_variables, reason = "the types differ in their ops")]
        impl Kind for $kind {
            type In = $in;
            type Out = $out;
            type Factor = $factor;
            const OPS: &[Op] = &[$(Op::$op),*];

            fn start<'a>(op: Op, stream: &'a Stream, a: View<'a, $factor>, x: View<'a, $in>, axis: usize) -> AnyScan<'a, Self> {
                match op {
                    $(Op::$op => kinds!(@start $op stream, a, x, axis),)*
                    _ => unreachable!("{op:?} is not in OPS"),
                }
            }

            fn start_in_place<'a>(op: Op, stream: &'a Stream, a: View<'a, $factor>, x: &'a mut ViewMut<$in>, axis: usize) -> ScanInPlace<'a, $in> {
                match op {
                    $(Op::$op => kinds!(@in_place $op stream, a, x, axis),)*
                    _ => unreachable!("{op:?} is not in OPS"),
                }
            }
        }
    };
    (@start Sum $s:ident, $a:ident, $($rest:tt)*) => { AnyScan::Running($s.cumsum($($rest)*).output()) };
    (@start Product $s:ident, $a:ident, $($rest:tt)*) => { AnyScan::Running($s.cumprod($($rest)*).output()) };
    (@start LogSumExp $s:ident, $a:ident, $($rest:tt)*) => { AnyScan::Running($s.logcumsumexp($($rest)*).output()) };
    (@start Max $s:ident, $a:ident, $($rest:tt)*) => { AnyScan::Extremum($s.cummax($($rest)*).output()) };
    (@start Min $s:ident, $a:ident, $($rest:tt)*) => { AnyScan::Extremum($s.cummin($($rest)*).output()) };
    (@start Recurrence $s:ident, $($rest:tt)*) => { AnyScan::Recurrence($s.linear_recurrence($($rest)*).output()) };
    (@in_place Sum $s:ident, $a:ident, $($rest:tt)*) => { $s.cumsum_in_place($($rest)*) };
    (@in_place Product $s:ident, $a:ident, $($rest:tt)*) => { $s.cumprod_in_place($($rest)*) };
    (@in_place LogSumExp $s:ident, $a:ident, $($rest:tt)*) => { $s.logcumsumexp_in_place($($rest)*) };
    (@in_place Max $s:ident, $a:ident, $($rest:tt)*) => { $s.cummax_in_place($($rest)*) };
    (@in_place Min $s:ident, $a:ident, $($rest:tt)*) => { $s.cummin_in_place($($rest)*) };
    (@in_place Recurrence $s:ident, $($rest:tt)*) => { $s.linear_recurrence_in_place($($rest)*) };
}

pub struct I32ToI64;
pub struct U32ToU64;
pub struct F16ToF32;
pub struct Bf16ToF32;
pub struct F32ToF64;
pub struct F16ByF32;
pub struct Bf16ByF32;
pub struct Bf16ByF32ToF32;

kinds!([Sum Product Max Min] for i32, i64, u32, u64, I32ToI64 = [i32, i64, i32], U32ToU64 = [u32, u64, u32]);
kinds!([Sum Product Recurrence] for Complex32, Complex64);
kinds!([Sum Product LogSumExp Max Min Recurrence] for f16, bf16, f32, f64,
    F16ToF32 = [f16, f32, f16], Bf16ToF32 = [bf16, f32, bf16], F32ToF64 = [f32, f64, f32]);
kinds!([Recurrence] for F16ByF32 = [f16, f16, f32], Bf16ByF32 = [bf16, bf16, f32], Bf16ByF32ToF32 = [bf16, f32, f32]);

/// Like `tests!`, at each of these kinds.
macro_rules! tests_of_kinds {
    ($suite:ident: $test:ident for $($kind:ident),*) => {$(
        let name = concat!(module_path!(), "::", stringify!($test), "::", stringify!($kind));
        $suite.every_device(&name.to_lowercase(), $test::<$crate::scans::kinds::$kind>);
    )*};
}
pub(super) use tests_of_kinds;
