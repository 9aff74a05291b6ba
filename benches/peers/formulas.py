"""The ops in NumPy's API, which CuPy shares. Each takes its inputs, then its outputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .case import FOCAL_GAMMA, Case
from .peer import Call, Form, Function, Tensor


def whole(function: Function, *first: Any) -> Form:
    """For an op that has nothing to work out ahead of its calls."""
    return lambda *operands: partial(function, *first, *operands)


class Formulas:
    def __init__(self, xp: Any, case: Case) -> None:
        self.xp, self.case = xp, case

    def table(self) -> dict[str, Form]:
        xp, reverse = self.xp, self.case.reverse
        return {
            "cumsum": partial(self.scan, xp.add, 0, reverse),
            "cumprod": partial(self.scan, xp.multiply, 1, reverse),
            "cumsum_grad": lambda _, g, dx: self.scan(xp.add, 0, not reverse, g, dx),
            "cumprod_grad": self.cumprod_grad,
            "cumprod_grad_with_output": self.cumprod_grad_with_output,
            "logcumsumexp": partial(self.scan, xp.logaddexp, -xp.inf, reverse),
            "cummax": partial(self.scan, xp.maximum, -xp.inf, reverse),
            "cummin": partial(self.scan, xp.minimum, xp.inf, reverse),
            "xdivy": whole(lambda x, y, out: self.mask(x, xp.divide(x, y, out))),
            "xlogy": whole(self.xlog, xp.log),
            "xlog1py": whole(self.xlog, xp.log1p),
            "xdivy_grad": whole(self.xdivy_grad),
            "xlogy_grad": whole(self.xlog_grad, xp.log, lambda y: y),
            "xlog1py_grad": whole(self.xlog_grad, xp.log1p, lambda y: y + 1),
            "cross_entropy": whole(self.cross_entropy),
            "cross_entropy_grad": whole(self.cross_entropy_grad),
            "cross_entropy_mean": whole(self.mean),
            "cross_entropy_mean_bool": whole(self.mean),
            "cross_entropy_weighted": whole(self.weighted),
            "cross_entropy_focal": whole(self.focal),
            "cross_entropy_sum_axis": whole(self.sum_axis),
            "bernoulli": whole(lambda x, z, out: xp.negative(self.cross_entropy(x, z, out), out)),
            "bernoulli_grad": whole(self.bernoulli_grad),
            "bernoulli_probs": whole(lambda p, z, out: xp.log(xp.abs(p + (z - 1), out), out)),
            "bernoulli_probs_grad": whole(
                lambda p, z, g, dx: xp.divide(g, xp.add(p, z - 1, dx), dx)
            ),
        }

    def scan(self, ufunc: Any, identity: float, reverse: bool, x: Tensor, out: Tensor) -> Call:
        case, result = self.case, out
        if not (reverse or case.exclusive):
            return partial(ufunc.accumulate, x, case.axis, x.dtype, out)
        if reverse:
            x, out = self.xp.flip(x, case.axis), self.xp.flip(out, case.axis)
        first = None
        if case.exclusive:
            first = out[case.along(None, 1)]
            x, out = x[case.along(None, -1)], out[case.along(1, None)]

        def call() -> Tensor:
            if first is not None:
                first.fill(identity)
            ufunc.accumulate(x, case.axis, x.dtype, out)
            return result

        return call

    def cumprod_grad(self, x: Tensor, g: Tensor, dx: Tensor) -> Call:
        forward = self.scan(self.xp.multiply, 1, self.case.reverse, x, dx)
        backward = self.cumprod_grad_with_output(x, g, dx, dx)
        return lambda: (forward(), backward())[1]

    def cumprod_grad_with_output(self, x: Tensor, g: Tensor, y: Tensor, dx: Tensor) -> Call:
        """The usual formula, which is wrong at a zero."""
        xp, terms = self.xp, self.xp.empty_like(dx)
        sums = self.scan(xp.add, 0, not self.case.reverse, terms, dx)

        def call() -> Tensor:
            xp.multiply(g, y, terms)
            return xp.divide(sums(), x, dx)

        return call

    def mask(self, x: Tensor, out: Tensor) -> Tensor:
        self.xp.copyto(out, 0, where=x == 0)
        return out

    def xlog(self, log: Function, x: Tensor, y: Tensor, out: Tensor) -> Tensor:
        logs = log(y, out if y.shape == x.shape else None)
        return self.mask(x, self.xp.multiply(x, logs, out))

    def quotient_summed_to(self, terms: Tensor, divisor: Tensor, dy: Tensor) -> Tensor:
        if terms.shape != dy.shape:
            padded = (1,) * (terms.ndim - dy.ndim) + dy.shape
            axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
            terms = terms.sum(axes).reshape(dy.shape)
        return self.xp.divide(terms, divisor, dy)

    def xdivy_grad(self, x: Tensor, y: Tensor, g: Tensor, dx: Tensor, dy: Tensor) -> Any:
        self.quotient_summed_to(self.xp.multiply(g, x, dx), -y * y, dy)
        return self.xp.divide(g, y, dx), dy

    def xlog_grad(
        self, log: Function, argument: Callable[[Tensor], Tensor], *operands: Tensor
    ) -> Any:
        x, y, g, dx, dy = operands
        self.quotient_summed_to(self.xp.multiply(g, x, dx), argument(y), dy)
        return self.xp.multiply(g, log(y, dx if y.shape == x.shape else None), dx), dy

    def cross_entropy(self, x: Tensor, z: Tensor, out: Tensor) -> Tensor:
        xp = self.xp
        out = xp.abs(x, out)
        xp.log1p(xp.exp(xp.negative(out, out), out), out)
        out += xp.maximum(x, 0)
        out -= x * z
        return out

    def sigmoid(self, x: Tensor, out: Tensor) -> Tensor:
        xp = self.xp
        out = xp.negative(x, out)
        return xp.divide(1, xp.add(xp.exp(out, out), 1, out), out)

    def cross_entropy_grad(self, x: Tensor, z: Tensor, g: Tensor, dx: Tensor) -> Tensor:
        return self.xp.multiply(self.xp.subtract(self.sigmoid(x, dx), z, dx), g, dx)

    def bernoulli_grad(self, x: Tensor, z: Tensor, g: Tensor, dx: Tensor) -> Tensor:
        return self.xp.multiply(self.xp.subtract(z, self.sigmoid(x, dx), dx), g, dx)

    def mean(self, x: Tensor, z: Tensor, _: Tensor, dx: Tensor) -> Any:
        return self.cross_entropy(x, z, dx).mean(), self.cross_entropy_grad(x, z, 1 / x.size, dx)

    def weighted(self, x: Tensor, z: Tensor, weight: Tensor, _: Tensor, dx: Tensor) -> Any:
        value = self.xp.multiply(self.cross_entropy(x, z, dx), weight, dx).mean()
        return value, self.xp.divide(self.cross_entropy_grad(x, z, weight, dx), x.size, dx)

    def focal(self, x: Tensor, z: Tensor, _: Tensor, dx: Tensor) -> Any:
        loss, p, sign = self.cross_entropy(x, z, dx), self.sigmoid(x, None), 1 - 2 * z
        missed = z + sign * p
        factor = missed ** (FOCAL_GAMMA - 1)
        value = (factor * missed * loss).mean()
        slope = missed * (p - z) + FOCAL_GAMMA * sign * p * (1 - p) * loss
        return value, self.xp.multiply(slope, factor / x.size, dx)

    def sum_axis(self, x: Tensor, z: Tensor, value: Tensor, dx: Tensor) -> Any:
        self.cross_entropy(x, z, dx).sum(self.case.axis, out=value)
        return value, self.xp.subtract(self.sigmoid(x, dx), z, dx)
