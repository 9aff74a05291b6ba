"""JAX, under `jit`. Its stream is private, so on a GPU too it is timed by the host's clock."""

import math
import os
from functools import partial
from typing import Any

# The other contenders share the GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special
from numpy.typing import NDArray

from .case import FOCAL_GAMMA, Array, Case
from .jax_recurrences import WAYS, shifted
from .peer import Call, Form, Function, Peer, Tensor, function_of

# From this many elements, faulting in a new output costs the CPU more than donating one does.
DONATE_FROM = 1 << 19
# On a GPU `scan` launches kernels for each step, and a longer one would outlast the case's limit.
MOST_GPU_STEPS = 1 << 12


def scan(op: Function, identity: float, case: Case, x: Tensor) -> Tensor:
    return op(shifted(case, x, identity) if case.exclusive else x, case.axis, case.reverse)


def cummax_indices(case: Case, x: Tensor) -> tuple[Tensor, Tensor]:
    """The last element scanned that equals the maximum so far."""
    axis, length = case.axis, case.shape[case.axis]
    values, places = jax.lax.cummax(x, axis, case.reverse), jnp.arange(length, dtype=jnp.int32)
    records = jnp.where(x == values, places.reshape(case.axis_alone), length if case.reverse else 0)
    latest = jax.lax.cummin if case.reverse else jax.lax.cummax
    indices = latest(records, axis, case.reverse).astype(jnp.int64)
    if case.exclusive:
        return shifted(case, values, -math.inf), shifted(case, indices, -1)
    return values, indices


def cross_entropy(x: Tensor, z: Tensor) -> Tensor:
    return jax.nn.softplus(x) - x * z


def focal(_: Case, x: Tensor, z: Tensor) -> Tensor:
    missed = z + (1 - 2 * z) * jax.nn.sigmoid(x)
    return (missed**FOCAL_GAMMA * cross_entropy(x, z)).mean()


FUNCTIONS: dict[str, Function] = {
    "cumsum": partial(scan, jax.lax.cumsum, 0),
    "cumprod": partial(scan, jax.lax.cumprod, 1),
    "logcumsumexp": partial(scan, jax.lax.cumlogsumexp, -math.inf),
    "cummax": partial(scan, jax.lax.cummax, -math.inf),
    "cummin": partial(scan, jax.lax.cummin, math.inf),
    "cummax_indices": cummax_indices,
    "xdivy": lambda _, x, y: jnp.where(x == 0, 0, x / y),
    "xlogy": lambda _, x, y: special.xlogy(x, y),
    "xlog1py": lambda _, x, y: special.xlog1py(x, y),
    "cross_entropy": lambda _, x, z: cross_entropy(x, z),
    "cross_entropy_mean": lambda _, x, z: cross_entropy(x, z).mean(),
    "cross_entropy_weighted": lambda _, x, z, weight: (weight * cross_entropy(x, z)).mean(),
    "cross_entropy_focal": focal,
    "cross_entropy_sum_axis": lambda case, x, z: cross_entropy(x, z).sum(case.axis),
    "bernoulli": lambda _, x, z: -cross_entropy(x, z),
    "bernoulli_probs": lambda _, p, z: jnp.log(jnp.where(z == 1, p, 1 - p)),
}


def vjp(function: Function, primals: tuple[Tensor, ...], upstream: Tensor) -> Any:
    value, pull_back = jax.vjp(function, *primals)
    return value, pull_back(jnp.ones_like(value) if upstream is None else upstream)


class Jax(Peer):
    version = jax.__version__

    def __init__(self, on_gpu: bool) -> None:
        super().__init__(on_gpu)
        jax.config.update("jax_platforms", "cuda" if on_gpu else "cpu")
        jax.config.update("jax_enable_x64", True)
        # On the CPU a call is then done when it returns, like the other contenders'.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        jax.devices()

    def upload(self, stored: NDArray[Any], array: Array) -> Tensor:
        # It has no views. A slice becomes an array of its own, and a transpose part of the function.
        return jnp.array(stored if array.view == "transposed" else array.view_of(stored))

    def take(self, tensor: Tensor, positions: list[int]) -> NDArray[Any]:
        return np.asarray(tensor).reshape(-1)[positions]

    def wait(self, result: Any) -> None:
        jax.block_until_ready(result)

    def forms(self, case: Case) -> dict[str, Form]:
        ways = {name: table for name, table in WAYS.items() if case.function in table}
        if self.on_gpu and case.shape[case.axis] > MOST_GPU_STEPS:
            ways.pop("scan", None)
        donates = not (self.on_gpu or case.allocates or math.prod(case.shape) < DONATE_FROM)
        tables = ways or {"donated" if donates else "jit": FUNCTIONS}
        return {
            name: self.form(case, function_of(case, table, vjp), donates)
            for name, table in tables.items()
        }

    def form(self, case: Case, function: Function, donates: bool) -> Form:
        def run(x: Tensor, *others: Tensor) -> list[Tensor]:
            x = x.T if case.inputs[0].view == "transposed" else x
            return list(jax.tree.leaves(function(x, *others)))

        reusing = jax.jit(lambda _, *inputs: run(*inputs), donate_argnums=0, keep_unused=True)

        def donating(*inputs: Tensor) -> Call:
            outputs = [jnp.zeros(array.shape, array.numpy_dtype) for array in case.outputs]

            def call() -> Any:
                nonlocal outputs
                outputs = jax.block_until_ready(reusing(outputs, *inputs))
                return outputs

            return call

        return donating if donates else partial(partial, jax.jit(run))
