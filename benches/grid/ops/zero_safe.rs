//! `xdivy`, `xlogy`, `xlog1py` and their gradients.

use super::{Derivative, Op, Out, run};
use crate::case::Interface::{Ndarray, Run};
use crate::dtype::DType;
use crate::layouts::Kind;
use crate::reference::{Reference, slope};
use crate::values::Values::Positive;

pub const XDIVY: Op = Op {
    name: "xdivy",
    function: "xdivy",
    derivative: Derivative::None,
    family: "elementwise",
    exp_or_log: false,
    kind: Kind::Elementwise,
    dtypes: &[DType::F32],
    interfaces: &[Run, Ndarray],
    inputs: &[Positive, Positive],
    outputs: &[Out::Full],
    extra_reads: 0,
    call: |c| run!(c, c.stream.xdivy(c.f32(), c.f32())),
    reference: |r| values(r, f64::recip),
};

const LOG: Op = Op { exp_or_log: true, interfaces: &[], ..XDIVY };

const GRAD: Op = Op {
    derivative: Derivative::Grad,
    inputs: &[Positive, Positive, Positive],
    outputs: &[Out::Full, Out::LikeInput(1)],
    ..LOG
};

pub const OPS: &[Op] = &[
    XDIVY,
    Op {
        name: "xlogy",
        function: "xlogy",
        call: |c| run!(c, c.stream.xlogy(c.f32(), c.f32())),
        reference: |r| values(r, f64::ln),
        ..LOG
    },
    Op {
        name: "xlog1py",
        function: "xlog1py",
        call: |c| run!(c, c.stream.xlog1py(c.f32(), c.f32())),
        reference: |r| values(r, f64::ln_1p),
        ..LOG
    },
    Op {
        name: "xdivy_grad",
        exp_or_log: false,
        call: |c| c.stream.xdivy(c.f32(), c.f32()).grad_into(c.f32(), c.output(), c.output()),
        reference: |r| gradients(r, f64::recip),
        ..GRAD
    },
    Op {
        name: "xlogy_grad",
        function: "xlogy",
        call: |c| c.stream.xlogy(c.f32(), c.f32()).grad_into(c.f32(), c.output(), c.output()),
        reference: |r| gradients(r, f64::ln),
        ..GRAD
    },
    Op {
        name: "xlog1py_grad",
        function: "xlog1py",
        call: |c| c.stream.xlog1py(c.f32(), c.f32()).grad_into(c.f32(), c.output(), c.output()),
        reference: |r| gradients(r, f64::ln_1p),
        ..GRAD
    },
];

/// Of `x * factor(y)`.
fn values(r: &Reference, factor: fn(f64) -> f64) -> Vec<Vec<f64>> {
    vec![r.map(|i| r.at(0, i) * factor(r.at(1, i)))]
}

fn gradients(r: &Reference, factor: fn(f64) -> f64) -> Vec<Vec<f64>> {
    let dx = r.map(|i| r.at(2, i) * factor(r.at(1, i)));
    let dy = r.map(|i| r.at(2, i) * r.at(0, i) * slope(factor, r.at(1, i)));
    vec![dx, r.sum_to_input(1, dy)]
}
