"""Compares the forward ops with TensorFlow. Fails on a difference that has no stated reason.

pip install tensorflow-cpu && python tests/peers/compare_tensorflow.py
"""

import itertools
import sys

import numpy as np
import tensorflow as tf
from bridge import evaluate

INF, NAN = np.inf, np.nan
OPS = {
    "cumsum": tf.math.cumsum,
    "cumprod": tf.math.cumprod,
    "xdivy": tf.math.xdivy,
    "sigmoid_cross_entropy": lambda x, z: tf.nn.sigmoid_cross_entropy_with_logits(
        labels=z, logits=x
    ),
}
DRIFT = "no drift"
OVERFLOW = "no invented overflow"
LIMITS = "limits, not NaN"


def cases():
    """Yields (op, operands, options, the promise or convention that allows a difference)."""
    shapes = [(0,), (5,), (2, 5), (2, 2, 5), (2, 2, 3, 3, 2, 2)]
    for dtype, shape in itertools.product(["i4", "i8", "f2", "f4", "f8", "c8", "c16"], shapes):
        x = np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)
        flags = [False, True]
        for op, axis, exclusive, reverse in itertools.product(
            ["cumsum", "cumprod"], range(-x.ndim, x.ndim), flags, flags
        ):
            yield op, [x], {"axis": axis, "exclusive": exclusive, "reverse": reverse}, None

    def case(op, dtype, *operands, reason=None, **options):
        return op, [np.array(x, dtype) for x in operands], options, reason

    for axis in [-3, 2]:
        yield case("cumsum", "f4", [[1, 2], [3, 4]], axis=axis)
    yield case("cumsum", "f4", 1, axis=100)
    yield case("cumsum", "f2", np.ones(4096), reason=DRIFT)
    yield case("cumsum", "f2", np.full((1, 32000), 0.01), axis=1, reason=DRIFT)
    yield case("cumsum", "f4", np.ones(2**25), reason=DRIFT)
    yield case("cumsum", "f4", [2**24, 1, 1, 0], reason=DRIFT)
    yield case("cumsum", "f4", np.random.default_rng(0).random(10**6), reason=DRIFT)
    yield case("cumsum", "f4", np.ones((2**20, 2)))
    yield case("cumsum", "f4", [-0.0, -0.0], reason="a sum of -0 is -0")
    yield case("cumsum", "f4", [-0.0], exclusive=True)
    yield case("cumprod", "f4", np.zeros((0, 3)))
    yield case("cumprod", "f4", [0] + [1e5] * 63)
    yield case("cumprod", "f4", np.full(65536, 1.0001), reason=DRIFT)
    yield case("cumprod", "f4", [1e30, 1e30, 1e-30], reason=OVERFLOW)
    for dtype in ["f2", "f4", "f8"]:
        yield case("xdivy", dtype, [[0], [1]], [[0.1, 0.2, 3.5], [0, 1, 2]])
        yield case("xdivy", dtype, [0, 0, 0, NAN], [2, 0, NAN, 1])
        yield case("sigmoid_cross_entropy", dtype, [-INF, INF, -INF], [0, 1, 0.9], reason=LIMITS)
        yield case("sigmoid_cross_entropy", dtype, [0, 20, -20], [0, 1, 0])
    yield case("xdivy", "f4", 1e-40, 1e-40, reason="subnormals are not flushed")
    yield case("xdivy", "f4", 1e20, 1e25)
    yield case("sigmoid_cross_entropy", "f4", np.zeros((64, 1)), np.zeros(64))


def agree(ours, theirs):
    """Both refuse, or both give the same zeros and specials and otherwise differ by rounding."""
    if isinstance(ours, str) or isinstance(theirs, str):
        return isinstance(ours, str) and isinstance(theirs, str)
    if ours.shape != theirs.shape or ours.dtype.kind == "i":
        return np.array_equal(ours, theirs)
    zeros = ours.real == 0
    same_signs = np.array_equal(np.signbit(ours.real[zeros]), np.signbit(theirs.real[zeros]))
    return same_signs and np.allclose(
        ours, theirs, rtol=2 * np.finfo(ours.dtype).eps, atol=0, equal_nan=True
    )


def main():
    listed = list(cases())
    same = unexplained = 0
    for (op, operands, options, reason), ours in zip(
        listed, evaluate([case[:3] for case in listed]), strict=True
    ):
        ours = ours if isinstance(ours, str) else ours[0]
        try:
            theirs = OPS[op](*map(tf.constant, operands), **options).numpy()
        except (tf.errors.InvalidArgumentError, ValueError) as error:
            theirs = str(error)
        if agree(ours, theirs):
            same += 1
            continue
        unexplained += reason is None
        print(f"{op} {operands[0].dtype} {operands[0].shape} {options}: {reason or 'UNEXPLAINED'}")
        print(f"  ends on {np.ravel(ours)[-3:]}; in TensorFlow on {np.ravel(theirs)[-3:]}")
    print(
        f"TensorFlow {tf.__version__}: {same} of {len(listed)} calls agree, {unexplained} differ without a reason"
    )
    return unexplained > 0


if __name__ == "__main__":
    sys.exit(main())
