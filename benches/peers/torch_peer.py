"""PyTorch, eager and compiled."""

import math
import os
from dataclasses import replace
from functools import partial
from typing import Any

# Huge pages, as this crate and NumPy use.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from .case import FOCAL_GAMMA, Array, Case
from .peer import Call, Form, Function, Peer, Tensor, entry, function_of, time_with_events


def scan(op: Function, identity: float, case: Case, x: Tensor, out: Tensor = None) -> Tensor:
    axis = case.axis
    if not (case.reverse or case.exclusive):
        return op(x, axis, dtype=x.dtype, out=out)
    if case.reverse:
        x, out = x.flip(axis), None
    if not case.exclusive:
        y = op(x, axis, dtype=x.dtype)
    elif out is None:
        rest = op(x[case.along(None, -1)], axis, dtype=x.dtype)
        y = torch.cat([torch.full_like(x[case.along(None, 1)], identity), rest], axis)
    else:
        y = out
        y[case.along(None, 1)] = identity
        op(x[case.along(None, -1)], axis, dtype=x.dtype, out=y[case.along(1, None)])
    return y.flip(axis) if case.reverse else y


def logcumsumexp(x: Tensor, axis: int, dtype: Any, out: Tensor = None) -> Tensor:
    """With `cumsum`'s arguments."""
    return torch.logcumsumexp(x, axis, out=out)


def extrema(op: Function, identity: float, case: Case, x: Tensor, out: Any = None) -> Any:
    """The values and their indices: it has no form without them."""
    axis, length = case.axis, case.shape[case.axis]
    if not (case.reverse or case.exclusive):
        return op(x, axis, out=out)
    x = x.flip(axis) if case.reverse else x
    values, indices = op(x[case.along(None, -1)] if case.exclusive else x, axis)
    if case.reverse and len(case.outputs) == 2:
        indices = length - 1 - indices

    def finished(y: Tensor, first: float) -> Tensor:
        if case.exclusive:
            y = torch.cat([torch.full_like(y[case.along(None, 1)], first), y], axis)
        return y.flip(axis) if case.reverse else y

    return finished(values, identity), finished(indices, -1) if len(case.outputs) == 2 else None


def extreme_values(op: Function, identity: float, case: Case, x: Tensor, out: Any = None) -> Tensor:
    return extrema(op, identity, case, x, out)[0]


def cross_entropy(x: Tensor, z: Tensor, reduction: str = "none", weight: Tensor = None) -> Tensor:
    z = z.to(x.dtype).expand_as(x)
    return functional.binary_cross_entropy_with_logits(x, z, weight, reduction=reduction)


def focal(_: Case, x: Tensor, z: Tensor) -> Tensor:
    missed = z + (1 - 2 * z) * torch.sigmoid(x)
    return (missed**FOCAL_GAMMA * cross_entropy(x, z)).mean()


# These also take `out`.
WITH_OUT: dict[str, Function] = {
    "cumsum": partial(scan, torch.cumsum, 0),
    "cumprod": partial(scan, torch.cumprod, 1),
    "logcumsumexp": partial(scan, logcumsumexp, -math.inf),
    "cummax": partial(extreme_values, torch.cummax, -math.inf),
    "cummin": partial(extreme_values, torch.cummin, math.inf),
    "cummax_indices": partial(extrema, torch.cummax, -math.inf),
    "xdivy": lambda _, x, y, out=None: torch.div(x, y, out=out).masked_fill_(x == 0, 0),
    "xlogy": lambda _, x, y, out=None: torch.xlogy(x, y, out=out),
    "xlog1py": lambda _, x, y, out=None: torch.special.xlog1py(x, y, out=out),
}

FUNCTIONS: dict[str, Function] = WITH_OUT | {
    "cross_entropy": lambda _, x, z: cross_entropy(x, z),
    "cross_entropy_mean": lambda _, x, z: cross_entropy(x, z, "mean"),
    "cross_entropy_weighted": lambda _, x, z, weight: cross_entropy(x, z, "mean", weight),
    "cross_entropy_focal": focal,
    "cross_entropy_sum_axis": lambda case, x, z: cross_entropy(x, z).sum(case.axis),
    "bernoulli": lambda _, x, z: -cross_entropy(x, z),
    "bernoulli_probs": lambda _, p, z: (
        -functional.binary_cross_entropy(p, z.expand_as(p), reduction="none")
    ),
}


def dtype_of(array: Array) -> Any:
    # It cannot scan unsigned types, whose sums have the bits of signed ones.
    return getattr(torch, array.numpy_dtype.name.removeprefix("u"))


class Eager(Peer):
    version = str(torch.__version__)

    def __init__(self, on_gpu: bool) -> None:
        super().__init__(on_gpu)
        self.device = "cuda" if on_gpu else "cpu"
        if on_gpu:
            torch.cuda.init()
            self.start, self.end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def upload(self, stored: NDArray[Any], array: Array) -> Tensor:
        raw = torch.from_numpy(stored.reshape(-1).view(np.uint8)).to(self.device, copy=True)
        return array.view_of(raw.view(dtype_of(array)).reshape(stored.shape))

    def take(self, tensor: Tensor, positions: list[int]) -> NDArray[Any]:
        taken = tensor.detach().reshape(-1)[torch.tensor(positions, device=self.device)].cpu()
        return np.array(taken.tolist())

    def release(self) -> None:
        if self.on_gpu:
            torch.cuda.empty_cache()

    def wait(self, result: Any) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def time(self, work: Call) -> tuple[float, float]:
        if not self.on_gpu:
            return super().time(work)
        return time_with_events(work, self.start, self.end, torch.cuda.Event.elapsed_time)

    def forms(self, case: Case) -> dict[str, Form]:
        forward = partial(entry(FUNCTIONS, case.function), case)

        def into(*inputs: Tensor) -> Call:
            outputs = [
                torch.empty(array.shape, dtype=dtype_of(array), device=self.device)
                for array in case.outputs
            ]
            if case.op in ("cummax", "cummin"):
                outputs.append(torch.empty_like(outputs[0], dtype=torch.int64))
            return partial(forward, *inputs, outputs[0] if len(outputs) == 1 else tuple(outputs))

        def backward(*inputs: Tensor) -> Call:
            """Only the backward pass is timed, with all that the forward pass saved for it."""
            leaves = [x.detach().requires_grad_() for x in inputs[: len(case.outputs)]]
            value = forward(*leaves, *inputs[len(leaves) : -1])
            return partial(torch.autograd.grad, value, leaves, inputs[-1], retain_graph=True)

        def vjp(function: Function, primals: tuple[Tensor, ...], _: None) -> Any:
            leaves = [x.detach().requires_grad_() for x in primals]
            value = function(*leaves)
            return value, torch.autograd.grad(value, leaves, torch.ones_like(value))

        if case.derivative == "grad":
            return {"backward": backward}
        if case.op in WITH_OUT and not case.allocates:
            return {"out": into}
        return {"eager": partial(partial, function_of(case, FUNCTIONS, vjp))}


class Compiled(Eager):
    def __init__(self, on_gpu: bool) -> None:
        super().__init__(on_gpu)
        # The first compilation builds the compiler's own helpers, which could outlast a case's limit.
        torch.compile(lambda x: x.exp() + 1)(torch.ones(8, device=self.device))

    def release(self) -> None:
        # Otherwise it stops compiling after a few shapes of one function.
        torch.compiler.reset()
        super().release()

    def forms(self, case: Case) -> dict[str, Form]:
        def vjp(function: Function, primals: tuple[Tensor, ...], upstream: Tensor) -> Any:
            value, pull_back = torch.func.vjp(function, *primals)[:2]
            return value, pull_back(torch.ones_like(value) if upstream is None else upstream)

        backward = function_of(replace(case, op="cumprod_grad_with_output"), FUNCTIONS, vjp)

        def cumprod_grad(x: Tensor, upstream: Tensor) -> Tensor:
            """PyTorch's own traces to a graph that grows with the axis, and never compiles."""
            return backward(x, upstream, FUNCTIONS["cumprod"](case, x))

        function = cumprod_grad if case.op == "cumprod_grad" else function_of(case, FUNCTIONS, vjp)
        compiled = torch.compile(lambda *inputs: function(*inputs), dynamic=False)
        return {"inductor": partial(partial, compiled)}
