"""CuPy, through NumPy's formulas."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from .numpy_peer import NumPy
from .peer import Call, Tensor, time_with_events


class CuPy(NumPy):
    xp = cupy
    version = cupy.__version__

    def __init__(self, on_gpu: bool) -> None:
        if not on_gpu:
            raise NotImplementedError("it needs a GPU")
        super().__init__(on_gpu)
        self.start, self.end = cupy.cuda.Event(), cupy.cuda.Event()

    def take(self, tensor: Tensor, positions: list[int]) -> NDArray[Any]:
        return np.asarray(tensor.reshape(-1)[cupy.asarray(positions)].get())

    def release(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()
        cupy.get_default_pinned_memory_pool().free_all_blocks()

    def wait(self, result: Any) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    def time(self, work: Call) -> tuple[float, float]:
        return time_with_events(work, self.start, self.end, cupy.cuda.get_elapsed_time)
