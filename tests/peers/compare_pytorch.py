"""Compares values and gradients with PyTorch's autograd on random inputs, in f64 and f32.

pip install torch torchvision && python tests/peers/compare_pytorch.py
"""

import itertools
import sys

import numpy as np
import torch
from bridge import evaluate
from torch.distributions import Bernoulli
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import sigmoid_focal_loss

RNG = np.random.default_rng(0)
SCANS = [((40000,), 0), ((700, 9), 0), ((30, 5, 11), -2)]
PAIRS = [
    ((70000,), ()),
    ((300, 40), (40,)),
    ((300, 40), (300, 1)),
    ((5, 1, 7), (6, 1)),
    ((9,), (9,)),
]


def normal(shape, dtype):
    parts = RNG.standard_normal((2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0], dtype)


def uniform(shape, dtype):
    return np.asarray(RNG.uniform(0.02, 0.98, shape), dtype)


IDENTITIES = {
    "cumsum": 0,
    "cumprod": 1,
    "logcumsumexp": -np.inf,
    "cummax": -np.inf,
    "cummin": np.inf,
}


def scan(op, axis, exclusive, reverse):
    def finished(y, first):
        if exclusive:
            edge = torch.full_like(y.narrow(axis, 0, 1), first)
            y = torch.cat([edge, y.narrow(axis, 0, y.shape[axis] - 1)], axis)
        return y.flip(axis) if reverse else y

    def run(x):
        y = getattr(torch, op)(x.flip(axis) if reverse else x, axis)
        if torch.is_tensor(y):
            return finished(y, IDENTITIES[op])
        indices = x.shape[axis] - 1 - y.indices if reverse else y.indices
        return finished(y.values, IDENTITIES[op]), finished(indices, -1)

    return run


def recurrence(axis, exclusive, reverse):
    def run(a, b, initial):
        steps = list(zip(*(x.unbind(axis) for x in torch.broadcast_tensors(a, b)), strict=True))
        states = [initial.expand_as(steps[0][1])]
        for factor, term in reversed(steps) if reverse else steps:
            states.append(factor * states[-1] + term)
        states = states[:-1] if exclusive else states[1:]
        return torch.stack(states[::-1] if reverse else states, axis)

    return run


def reduced(function, reduction):
    last_axis = {"sum_axis": lambda terms: terms.sum(-1), "none": lambda terms: terms}
    return lambda *operands: (last_axis.get(reduction) or getattr(torch, reduction))(
        function(*operands)
    )


def cases(dtype):
    """Yields (op, operands, options, the same in PyTorch, how many operands have gradients)."""
    real = np.dtype(dtype).kind == "f"
    flags = [False, True]
    for (shape, axis), exclusive, reverse in itertools.product(SCANS, flags, flags):
        options = {"axis": axis, "exclusive": exclusive, "reverse": reverse}
        for op, zeros in itertools.product(["cumsum", "cumprod"], [0, 1, 20]):
            x = (1 + 0.005 * normal(shape, dtype)).astype(dtype)
            x.flat[RNG.integers(x.size, size=zeros)] = 0
            yield op, [x], options, scan(op, **options), 1

        for op in ["logcumsumexp", "cummax", "cummin"] if real else []:
            # Rounded values tie.
            for x in [3 * normal(shape, dtype), normal(shape, dtype).round()]:
                yield op, [x], options, scan(op, **options), 1

        # PyTorch's loop is slow, so each form of `a` gets some of the options.
        a_shape, initial_shape = [(shape, np.delete(shape, axis)), (shape[-1:], ()), ((), ())][
            (exclusive + 2 * reverse) % 3
        ]
        a = np.asarray(0.99 + 0.002 * normal(a_shape, dtype), dtype)
        operands = [a, normal(shape, dtype), normal(initial_shape, dtype)]
        yield "linear_recurrence", operands, options, recurrence(**options), 3

    for left, right in PAIRS + [pair[::-1] for pair in PAIRS]:
        x, y = normal(left, dtype), uniform(right, dtype)
        yield "xdivy", [x, np.asarray(y + 0.01 * normal(right, dtype), dtype)], {}, torch.div, 2
        if not real:
            continue
        yield "xlogy", [x, y], {}, torch.xlogy, 2
        yield "xlog1py", [x, y], {}, torch.special.xlog1py, 2

        whole = np.broadcast_shapes(left, right)
        logits, events = np.asarray(3 * normal(whole, dtype)), np.asarray(y.round())
        for reduction in ["none", "sum", "mean", "sum_axis"]:
            options = {"reduction": reduction}

            def weighted(x, z, pos_weight, weight):
                return binary_cross_entropy_with_logits(
                    x, z.expand_as(x), weight, reduction="none", pos_weight=pos_weight
                )

            def focal(x, z):
                return sigmoid_focal_loss(x, z.expand_as(x), alpha=-1, gamma=1.5)

            for op, operands, more, function in [
                (
                    "sigmoid_cross_entropy",
                    [logits, y, uniform(right, dtype), uniform(left, dtype)],
                    {},
                    weighted,
                ),
                ("sigmoid_cross_entropy", [logits, y], {"gamma": 1.5}, focal),
                (
                    "bernoulli_log_prob",
                    [x, events],
                    {},
                    lambda x, z: Bernoulli(logits=x).log_prob(z),
                ),
                (
                    "bernoulli_log_prob_from_probs",
                    [uniform(left, dtype), events],
                    {},
                    lambda p, z: Bernoulli(probs=p).log_prob(z),
                ),
            ]:
                yield op, operands, options | more, reduced(function, reduction), 1


def in_double(array):
    return torch.tensor(array.astype(np.result_type(array, np.float64)))


def relative_error(ours, theirs):
    """Indices and infinities must be equal."""
    differ = ours != theirs
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1) if theirs.dtype.kind != "i" else 1
    return np.abs(ours[differ] - theirs[differ]).max(initial=0) / scale


def main():
    failures = 0
    for dtype, tolerance in [("f8", 1e-12), ("c16", 1e-12), ("f4", 2e-6), ("c8", 2e-6)]:
        calls, expected = [], []
        for op, operands, options, function, count in cases(dtype):
            tensors = [in_double(x).requires_grad_(k < count) for k, x in enumerate(operands)]
            results = function(*tensors)
            value, *indices = results if isinstance(results, tuple) else [results]
            upstream = np.asarray(1 + 0.2 * normal(value.shape, dtype), dtype)
            gradients = torch.autograd.grad(value, tensors[:count], in_double(upstream))
            calls.append((op, operands, options | {"upstream": upstream}))
            expected.append(
                [x.detach().resolve_conj().numpy() for x in [value, *indices, *gradients]]
            )

        worst = 0.0
        for (op, operands, options), found, wanted in zip(
            calls, evaluate(calls), expected, strict=True
        ):
            for ours, theirs in zip(found, wanted, strict=True):
                error = relative_error(ours, theirs)
                worst = max(worst, error)
                if ours.shape != theirs.shape or not error <= tolerance:
                    failures += 1
                    print(
                        f"{op} {dtype} {[x.shape for x in operands]} {list(options)}: {error:.1e}"
                    )
        print(
            f"PyTorch {torch.__version__}, {np.dtype(dtype)}: {len(calls)} calls, worst error {worst:.1e}"
        )
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
