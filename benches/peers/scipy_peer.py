"""SciPy, whose `lfilter` is a recurrence with a constant factor."""

import numpy as np
import scipy
from scipy.signal import lfilter

from .case import Case
from .numpy_peer import NumPy
from .peer import Call, Form, Tensor


class SciPy(NumPy):
    version = scipy.__version__

    def forms(self, case: Case) -> dict[str, Form]:
        if case.op != "linear_recurrence_constant":
            raise NotImplementedError
        order = (*case.along(None, None)[:-1], slice(None, None, -1 if case.reverse else 1))

        def form(b: Tensor, a: Tensor) -> Call:
            # A delay of one step makes it exclusive. Wider coefficients would widen the result.
            numerator = np.array([0, 1] if case.exclusive else [1], b.dtype)
            denominator = np.array([1, -a], b.dtype)
            return lambda: lfilter(numerator, denominator, b[order], case.axis)[order]

        return {"lfilter": form}
