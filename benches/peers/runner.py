"""Holds one case ready, and serves the requests of benches/grid/peers.rs."""

import gc
import math
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np

from .case import Case
from .peer import Call, Peer, Tensor, forward_case


def as_list(result: Any) -> list[Tensor]:
    return list(result) if isinstance(result, tuple | list) else [result]


class Runner:
    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.calls: dict[str, Iterator[Call]] = {}
        self.first_results: dict[str, list[Tensor] | Exception] = {}
        # Collections happen between cases, and skip all that the imports made.
        gc.disable()
        gc.freeze()

    def prepare(self, case: dict[str, Any], pools: list[str], sets: int) -> list[str]:
        """Runs each form once, and returns their names."""
        self.calls.clear()
        self.first_results.clear()
        gc.collect()
        self.peer.release()

        parsed = Case.parse(case)
        forms = self.peer.forms(parsed)
        operands: list[list[Tensor]] = [[] for _ in range(sets)]
        for array, pool in zip(parsed.inputs, pools, strict=True):
            stored = array.load(pool)
            for inputs in operands:
                inputs.append(self.peer.upload(stored, array))
        if parsed.derivative == "grad_with_output":
            forward, *_ = self.peer.forms(forward_case(parsed)).values()
            for inputs in operands:
                inputs += as_list(forward(*inputs[:-1])())

        for name, form in forms.items():
            try:
                self.calls[name] = cycle([form(*inputs) for inputs in operands])
                self.first_results[name] = as_list(next(self.calls[name])())
                self.peer.wait(self.first_results[name])
            except Exception as error:  # noqa: BLE001 - another form may work.
                self.first_results[name] = error
        return list(forms)

    def sample(self, form: str, positions: list[list[int]]) -> list[dict[str, Any]]:
        outputs = self.first_results.pop(form)
        if isinstance(outputs, Exception):
            raise outputs
        samples = []
        for output, places in zip(outputs, positions, strict=True):
            values = self.peer.take(output, places)
            wide = np.complex128 if np.iscomplexobj(values) else np.float64
            # JSON has no infinities, so they become the largest numbers.
            parts = np.nan_to_num(values.astype(wide).view(np.float64), nan=math.nan).tolist()
            finite = [part if math.isfinite(part) else None for part in parts]
            samples.append({"shape": list(output.shape), "values": finite})
        return samples

    def time(self, form: str, warm_up: bool, calls: int) -> dict[str, float]:
        *first, last = islice(self.calls[form], calls + warm_up)
        if warm_up:
            self.peer.wait(first.pop(0)())

        def work() -> Any:
            for call in first:
                call()
            return last()

        seconds, wall = self.peer.time(work)
        return {"seconds": seconds, "wall": wall}
