"""NumPy, with preallocated outputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .case import Array, Case
from .formulas import Formulas
from .peer import Call, Form, Peer, Tensor, entry


class NumPy(Peer):
    xp: Any = np
    version = np.__version__

    def upload(self, stored: NDArray[Any], array: Array) -> Tensor:
        return array.view_of(self.xp.array(stored))

    def take(self, tensor: Tensor, positions: list[int]) -> NDArray[Any]:
        return np.asarray(tensor).reshape(-1)[positions]

    def outputs(self, case: Case) -> list[Tensor]:
        return [self.xp.empty(array.shape, array.numpy_dtype) for array in case.outputs]

    def forms(self, case: Case) -> dict[str, Form]:
        bind = entry(Formulas(self.xp, case).table(), case.op)

        def form(*inputs: Tensor) -> Call:
            outputs = [None] * len(case.outputs) if case.allocates else self.outputs(case)
            call: Call = bind(*inputs, *outputs)
            return call

        return {"eager": form}
