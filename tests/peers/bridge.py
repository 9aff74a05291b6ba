"""Calls lookback on NumPy arrays, through evaluate.rs."""

import json
import subprocess

import numpy as np

COMMAND = [
    "cargo",
    "run",
    "--quiet",
    "--profile",
    "test",
    "--features",
    "proto",
    "--example",
    "evaluate",
]


def encode(array):
    return {"shape": array.shape, "bytes": array.tobytes().hex()}


def decode(array, dtype):
    dtype = np.int64 if array["indices"] else dtype
    return np.frombuffer(bytes.fromhex(array["bytes"]), dtype).reshape(array["shape"])


def evaluate(calls):
    """Takes (op, operands, options) tuples. Gives an error message for each, or a list of arrays:
    the value, any indices and, if the options have an upstream gradient, the gradients."""
    lines = [
        json.dumps(
            {"op": op, "dtype": operands[0].dtype.name, "operands": operands, **options},
            default=encode,
        )
        for op, operands, options in calls
    ]
    output = subprocess.run(
        COMMAND, input="\n".join(lines), stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    for (_, operands, _), line in zip(calls, output.splitlines(), strict=True):
        answer = json.loads(line)
        yield answer.get("Err") or [decode(array, operands[0].dtype) for array in answer["Ok"]]
