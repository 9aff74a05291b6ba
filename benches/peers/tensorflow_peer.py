"""TensorFlow on the CPU, under `tf.function`, with and without XLA."""

import os
from functools import partial
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["CUDA_VISIBLE_DEVICES"] = ""

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from .case import FOCAL_GAMMA, Array, Case
from .peer import Call, Form, Function, Peer, Tensor, function_of


def cross_entropy(x: Tensor, z: Tensor) -> Tensor:
    z = tf.cast(z, x.dtype)
    z = z if z.shape == x.shape else tf.broadcast_to(z, x.shape)
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=z, logits=x)


def focal(_: Case, x: Tensor, z: Tensor) -> Tensor:
    missed = z + (1 - 2 * z) * tf.sigmoid(x)
    return tf.reduce_mean(missed**FOCAL_GAMMA * cross_entropy(x, z))


FUNCTIONS: dict[str, Function] = {
    "cumsum": lambda case, x: tf.math.cumsum(x, case.axis, case.exclusive, case.reverse),
    "cumprod": lambda case, x: tf.math.cumprod(x, case.axis, case.exclusive, case.reverse),
    "logcumsumexp": lambda case, x: tf.math.cumulative_logsumexp(
        x, case.axis, case.exclusive, case.reverse
    ),
    "xdivy": lambda _, x, y: tf.math.xdivy(x, y),
    "xlogy": lambda _, x, y: tf.math.xlogy(x, y),
    "xlog1py": lambda _, x, y: tf.math.xlog1py(x, y),
    "cross_entropy": lambda _, x, z: cross_entropy(x, z),
    "cross_entropy_mean": lambda _, x, z: tf.reduce_mean(cross_entropy(x, z)),
    "cross_entropy_weighted": lambda _, x, z, weight: tf.reduce_mean(weight * cross_entropy(x, z)),
    "cross_entropy_focal": focal,
    "cross_entropy_sum_axis": lambda case, x, z: tf.reduce_sum(cross_entropy(x, z), case.axis),
    "bernoulli": lambda _, x, z: -cross_entropy(x, z),
    "bernoulli_probs": lambda _, p, z: tf.math.log(tf.where(z == 1, p, 1 - p)),
}


def vjp(function: Function, primals: tuple[Tensor, ...], upstream: Tensor) -> Any:
    value = function(*primals)
    return value, tf.gradients(value, list(primals), upstream)


class TensorFlow(Peer):
    version = tf.__version__

    def __init__(self, on_gpu: bool) -> None:
        if on_gpu:
            raise NotImplementedError("it is a peer on the CPU only")
        super().__init__(on_gpu)
        tf.get_logger().setLevel("ERROR")

    def upload(self, stored: NDArray[Any], array: Array) -> Tensor:
        # It has no views. A slice becomes a tensor of its own, and a transpose part of the function.
        return tf.constant(stored if array.view == "transposed" else array.view_of(stored))

    def take(self, tensor: Tensor, positions: list[int]) -> NDArray[Any]:
        return np.asarray(tensor).reshape(-1)[positions]

    def forms(self, case: Case) -> dict[str, Form]:
        function = function_of(case, FUNCTIONS, vjp)

        def run(x: Tensor, *others: Tensor) -> Any:
            return function(tf.transpose(x) if case.inputs[0].view == "transposed" else x, *others)

        def form(xla: bool, *inputs: Tensor) -> Call:
            traced = tf.function(run, jit_compile=xla, autograph=False)
            return partial(traced.get_concrete_function(*inputs), *inputs)

        return {"graph": partial(form, False), "xla": partial(form, True)}
