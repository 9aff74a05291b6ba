//! `infer`: its answers, their agreement with launches, and what it makes of unknown sizes.

use lookback::{Buffer, Device, PartialShape, Result, infer};
use ndarray::array;

use crate::support::{refused, shape, shapes_of};

type Rule = fn(PartialShape, PartialShape) -> Result<PartialShape>;

#[test]
fn concrete_shapes_get_the_answer_of_a_launch() -> Result<()> {
    let stream = Device::cpu().stream()?;
    let launched = |result: Result<Buffer<f32>>| result.map(|y| PartialShape::from(y.shape()));
    let shapes = shapes_of(&[0, 1, 2, 3]);
    for left in &shapes {
        let x = stream.zeros::<f32>(left)?;
        for axis in -3..3 {
            assert_eq!(infer::cumsum(x.shape(), axis), launched(stream.cumsum(&x, axis).run()));
            assert_eq!(infer::cumprod(x.shape(), axis), launched(stream.cumprod(&x, axis).run()));
            assert_eq!(infer::cummax(x.shape(), axis), launched(stream.cummax(&x, axis).run()));
            assert_eq!(infer::cummin(x.shape(), axis), launched(stream.cummin(&x, axis).run()));
            assert_eq!(
                infer::logcumsumexp(x.shape(), axis),
                launched(stream.logcumsumexp(&x, axis).run())
            );
        }
        for right in &shapes {
            let y = stream.zeros::<f32>(right)?;
            assert_eq!(infer::xdivy(x.shape(), y.shape()), launched(stream.xdivy(&x, &y).run()));
            for axis in [-3, -1, 1] {
                assert_eq!(
                    infer::linear_recurrence(x.shape(), y.shape(), axis),
                    launched(stream.linear_recurrence(&x, &y, axis).run())
                );
            }
            assert_eq!(
                infer::sigmoid_cross_entropy(x.shape(), y.shape()),
                launched(stream.sigmoid_cross_entropy(&x, &y).run())
            );
        }
    }
    Ok(())
}

/// The most that can be said of all of `shapes`, which have one rank.
fn common(shapes: &[Vec<usize>]) -> Option<PartialShape> {
    let shared = |(axis, &size)| shapes.iter().all(|other| other[axis] == size).then_some(size);
    Some(shapes.first()?.iter().enumerate().map(shared).collect())
}

#[test]
fn unknown_sizes_give_exactly_what_holds_for_every_accepted_size() {
    let concrete = shapes_of(&[0, 1, 2, 3]);
    let instances = |partial: &PartialShape| -> Vec<PartialShape> {
        let all = concrete.iter().cloned().map(PartialShape::from);
        all.filter(|instance| partial.is_compatible_with(instance)).collect()
    };
    let partial = shapes_of(&[None, Some(0), Some(1), Some(2)]);
    let partial: Vec<_> = partial.into_iter().map(PartialShape::from).collect();
    let rules: [(_, Rule); 4] = [
        ("xdivy", infer::xdivy),
        ("recurrence", |a, b| infer::linear_recurrence(a, b, -1)),
        ("loss", infer::sigmoid_cross_entropy),
        ("weight", infer::weight),
    ];
    for (name, rule) in rules {
        for (left, right) in partial.iter().flat_map(|a| partial.iter().map(move |b| (a, b))) {
            let mut results = Vec::new();
            for a in instances(left) {
                let accepted = instances(right).into_iter().flat_map(|b| rule(a.clone(), b));
                results.extend(accepted.map(|result| result.to_concrete().unwrap()));
            }
            let inferred = rule(left.clone(), right.clone()).ok();
            assert_eq!(inferred, common(&results), "{name} of {left} and {right}");
        }
    }
}

#[test]
fn scans() -> Result<()> {
    assert_eq!(infer::cumsum(shape("?, 3"), -2)?, shape("?, 3"));
    assert_eq!(infer::cumprod(shape(".."), 100)?, shape(".."));
    assert_eq!(infer::logcumsumexp(shape("?, 3"), 1)?, shape("?, 3"));
    assert_eq!(infer::cummax(shape(".."), 100)?, shape(".."));
    refused(infer::cummin(shape(""), 100), &["cummin", "[0, 0)"]);
    assert_eq!(infer::linear_recurrence(shape("4, 1"), shape("?"), 1)?, shape("4, ?"));
    assert_eq!(infer::linear_recurrence(shape(".."), shape("3"), 5)?, shape(".."));
    refused(
        infer::linear_recurrence(shape("?, 2"), 3, 0),
        &["linear_recurrence", "[?, 2] and [3]"],
    );
    for axis in [-3, 2] {
        refused(infer::cumsum(shape("?, ?"), axis), &["Expected scan axis in the range [-2, 2)"]);
    }
    for x in ["..", "?, ?"] {
        refused(infer::cumprod(shape(x), array![0]), &["cumprod: axis must be a scalar"]);
    }
    Ok(())
}

#[test]
fn elementwise_ops_broadcast_both_ways() -> Result<()> {
    let rules: [(_, Rule); 4] = [
        ("xdivy", infer::xdivy),
        ("xlogy", infer::xlogy),
        ("xlog1py", infer::xlog1py),
        ("bernoulli_log_prob", infer::bernoulli_log_prob),
    ];
    for (op, rule) in rules {
        assert_eq!(rule(shape("?, 1"), shape("64"))?, shape("?, 64"));
        assert_eq!(rule(shape("2"), shape(".."))?, shape(".."));
        refused(rule(shape("?, 2"), shape("3")), &[&format!("{op}: shapes [?, 2] and [3]")]);
    }
    Ok(())
}

#[test]
fn a_loss_has_one_operands_shape() -> Result<()> {
    let loss = |logits, labels| infer::sigmoid_cross_entropy(shape(logits), shape(labels));
    assert_eq!(loss("64, 1", "?")?, shape("64, 1"));
    assert_eq!(loss("3", "?, 3")?, shape("?, 3"));
    assert_eq!(loss("..", "3")?, shape(".."));
    refused(loss("?, 1", "64"), &["logits [?, 1] and labels [64] would broadcast to [?, 64]"]);
    Ok(())
}

#[test]
fn weights_and_upstream_gradients_cannot_grow_the_result() -> Result<()> {
    let rules: [(_, Rule); 3] = [
        ("the weight", infer::weight),
        ("the pos_weight", infer::pos_weight),
        ("grad: the upstream gradient", infer::upstream),
    ];
    for (role, rule) in rules {
        for operand in ["", "1", "3", "2, 1", "2, 3", "?, ?", ".."] {
            assert_eq!(rule(shape("2, 3"), shape(operand))?, shape("2, 3"));
        }
        assert_eq!(rule(shape("?, ?"), shape("3"))?, shape("?, 3"));
        assert_eq!(rule(shape(".."), shape("3"))?, shape(".."));
        for (result, operand) in
            [("2, 1", "3"), ("3", "1, 3"), ("?, 3", "2"), ("", "?"), ("1", "0")]
        {
            let message =
                format!("{role} has shape [{operand}], which does not broadcast to [{result}]");
            refused(rule(shape(result), shape(operand)), &[&message]);
        }
    }
    Ok(())
}

#[test]
fn reductions() -> Result<()> {
    for loss in ["..", "", "?, 0"].map(shape) {
        assert_eq!((infer::sum(&loss)?, infer::mean(&loss)?), (shape(""), shape("")));
    }
    for (axis, reduced) in [(0, "?, 4"), (1, "2, 4"), (-1, "2, ?"), (-3, "?, 4")] {
        assert_eq!(infer::sum_axis(shape("2, ?, 4"), axis)?, shape(reduced));
    }
    assert_eq!(infer::sum_axis(shape(".."), 7)?, shape(".."));
    refused(
        infer::sum_axis([2, 3], 2),
        &["sum_axis: Expected axis in the range [-2, 2), but got 2"],
    );
    refused(infer::sum_axis(shape(""), 0), &["[0, 0)"]);
    refused(infer::sum_axis(shape(".."), array![0]), &["axis must be a scalar"]);
    Ok(())
}

#[test]
fn results_that_no_array_could_hold() {
    let huge = [Some(1 << 40), None, Some(1 << 40)];
    for result in [
        infer::cumsum(huge, 0),
        infer::xdivy([1 << 40, 1], 1 << 40),
        infer::sigmoid_cross_entropy(huge, 1),
        infer::weight([Some(1 << 40), None], 1 << 40),
        infer::sum(huge),
        infer::mean(huge),
        infer::sum_axis(huge, 0),
    ] {
        refused(result, &["too large"]);
    }
}
