//! Sigmoid cross-entropy and Bernoulli log-probability.

use rayon::prelude::*;

use super::zero_safe::XDIVY;
use super::{Derivative, Op, Out, run};
use crate::case::Interface::Run;
use crate::layouts::Kind;
use crate::reference::{Reference, slope};
use crate::values::Values::{Events, Flags, Positive, Probabilities, Signed};

/// benches/peers/case.py has the same.
const FOCAL_GAMMA: i32 = 2;

const LOSS: Op = Op {
    function: "cross_entropy",
    exp_or_log: true,
    interfaces: &[],
    inputs: &[Signed, Probabilities],
    ..XDIVY
};
const GRAD: Op = Op { derivative: Derivative::Grad, ..LOSS };
const REDUCED: Op =
    Op { derivative: Derivative::ValueAndGrad, outputs: &[Out::Scalar, Out::Full], ..LOSS };

const MEAN: Op = Op {
    name: "cross_entropy_mean",
    function: "cross_entropy_mean",
    call: |c| {
        let loss = c.stream.sigmoid_cross_entropy(c.f32(), c.f32());
        loss.mean().value_and_grad_into(c.output(), c.output())
    },
    reference: |r| mean_and_grad(r, |x, i| cross_entropy(x, r.at(1, i))),
    ..REDUCED
};

pub const OPS: &[Op] = &[
    Op {
        name: "cross_entropy",
        interfaces: &[Run],
        call: |c| run!(c, c.stream.sigmoid_cross_entropy(c.f32(), c.f32())),
        reference: |r| vec![terms(r, cross_entropy)],
        ..LOSS
    },
    Op {
        name: "cross_entropy_grad",
        inputs: &[Signed, Probabilities, Positive],
        call: |c| c.stream.sigmoid_cross_entropy(c.f32(), c.f32()).grad_into(c.f32(), c.output()),
        reference: |r| vec![gradient(r, cross_entropy)],
        ..GRAD
    },
    MEAN,
    Op {
        name: "cross_entropy_mean_bool",
        inputs: &[Signed, Flags],
        call: |c| {
            let loss = c.stream.sigmoid_cross_entropy(c.f32(), c.input::<bool>());
            loss.mean().value_and_grad_into(c.output(), c.output())
        },
        ..MEAN
    },
    Op {
        name: "cross_entropy_weighted",
        function: "cross_entropy_weighted",
        inputs: &[Signed, Probabilities, Positive],
        call: |c| {
            let loss = c.stream.sigmoid_cross_entropy(c.f32(), c.f32()).weight(c.f32());
            loss.mean().value_and_grad_into(c.output(), c.output())
        },
        reference: |r| mean_and_grad(r, |x, i| r.at(2, i) * cross_entropy(x, r.at(1, i))),
        ..REDUCED
    },
    Op {
        name: "cross_entropy_focal",
        function: "cross_entropy_focal",
        inputs: &[Signed, Events],
        call: |c| {
            let loss = c.stream.sigmoid_cross_entropy(c.f32(), c.f32()).focal(FOCAL_GAMMA);
            loss.mean().value_and_grad_into(c.output(), c.output())
        },
        reference: |r| mean_and_grad(r, |x, i| focal(x, r.at(1, i))),
        ..REDUCED
    },
    Op {
        name: "cross_entropy_sum_axis",
        function: "cross_entropy_sum_axis",
        kind: Kind::Reduction,
        outputs: &[Out::WithoutAxis, Out::Full],
        call: |c| {
            let loss = c.stream.sigmoid_cross_entropy(c.f32(), c.f32());
            loss.sum_axis(c.axis()).value_and_grad_into(c.output(), c.output())
        },
        reference: |r| {
            let gradient = r.map(|i| slope(|x| cross_entropy(x, r.at(1, i)), r.at(0, i)));
            vec![r.sum_axis(&terms(r, cross_entropy)), gradient]
        },
        ..REDUCED
    },
    Op {
        name: "bernoulli",
        function: "bernoulli",
        inputs: &[Signed, Events],
        call: |c| run!(c, c.stream.bernoulli_log_prob(c.f32(), c.f32())),
        reference: |r| vec![terms(r, |x, z| -cross_entropy(x, z))],
        ..LOSS
    },
    Op {
        name: "bernoulli_grad",
        function: "bernoulli",
        inputs: &[Signed, Events, Positive],
        call: |c| c.stream.bernoulli_log_prob(c.f32(), c.f32()).grad_into(c.f32(), c.output()),
        reference: |r| vec![gradient(r, |x, z| -cross_entropy(x, z))],
        ..GRAD
    },
    Op {
        name: "bernoulli_probs",
        function: "bernoulli_probs",
        inputs: &[Probabilities, Events],
        call: |c| run!(c, c.stream.bernoulli_log_prob_from_probs(c.f32(), c.f32())),
        reference: |r| vec![terms(r, log_probability)],
        ..LOSS
    },
    Op {
        name: "bernoulli_probs_grad",
        function: "bernoulli_probs",
        exp_or_log: false,
        inputs: &[Probabilities, Events, Positive],
        call: |c| {
            c.stream.bernoulli_log_prob_from_probs(c.f32(), c.f32()).grad_into(c.f32(), c.output())
        },
        reference: |r| vec![gradient(r, log_probability)],
        ..GRAD
    },
];

fn cross_entropy(logit: f64, label: f64) -> f64 {
    (1.0 + logit.exp()).ln() - logit * label
}

fn focal(logit: f64, label: f64) -> f64 {
    let probability = 1.0 / (1.0 + (-logit).exp());
    let missed = label * (1.0 - probability) + (1.0 - label) * probability;
    missed.powi(FOCAL_GAMMA) * cross_entropy(logit, label)
}

fn log_probability(probability: f64, event: f64) -> f64 {
    if event == 1.0 { probability } else { 1.0 - probability }.ln()
}

fn terms(r: &Reference, term: fn(f64, f64) -> f64) -> Vec<f64> {
    r.map(|i| term(r.at(0, i), r.at(1, i)))
}

fn gradient(r: &Reference, term: fn(f64, f64) -> f64) -> Vec<f64> {
    r.map(|i| r.at(2, i) * slope(|x| term(x, r.at(1, i)), r.at(0, i)))
}

/// `term` takes a logit and its index.
fn mean_and_grad(r: &Reference, term: impl Fn(f64, usize) -> f64 + Sync) -> Vec<Vec<f64>> {
    let count = r.case.elements();
    let sum: f64 = (0..count).into_par_iter().map(|i| term(r.at(0, i), i)).sum();
    vec![vec![sum / count as f64], r.map(|i| slope(|x| term(x, i), r.at(0, i)) / count as f64)]
}
