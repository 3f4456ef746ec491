"""The seam between models and samplers.

A likelihood is one compiled function of the linear predictors and a few auxiliary parameters:

    function(eta, aux, data, first, order, out, aux_score) -> log likelihood, or -inf outside its domain

`eta` holds every linear predictor, end to end if there are several. With `order` at `VALUE` nothing else is wanted.
With `DERIVATIVES` it also sets `out[SCORE]` to the derivative by each of `eta`, `out[WEIGHT]` to a working weight for
each, and `aux_score` to the derivative by each of `aux`.

A working weight is never negative, and is about minus the second derivative. Only proposals rely on it, and Jeffreys'
prior, which is offered where they are the expected information. Further rows of `out` are scratch.
`eta` is never changed.

A `separable` likelihood is a sum over rows, and may be handed only the rows from `first` on, as many as `eta` has. It
adds the terms that involve no predictor when `first` is 0. Any other likelihood always gets every row.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import Pointer, pointer

VALUE, DERIVATIVES = range(2)
SCORE, WEIGHT = range(2)


class Data(NamedTuple):
    """A likelihood's packed data, all C-contiguous. Only the likelihood knows what is where."""

    rows: Floats
    """Two-dimensional: usually a vector of values for each quantity that a row has."""
    index: Ints  # type: ignore[assignment]
    table: Floats
    """Two-dimensional."""


type LikelihoodFunction = Callable[[Floats, Floats, Data, int, int, Floats, Floats], float]


def pack(rows: ArrayLike, index: ArrayLike = (), table: ArrayLike = ((),)) -> Data:
    return Data(
        np.array(rows, np.float64, order="C"), np.array(index, np.int64), np.array(table, np.float64, order="C")
    )


def compile_likelihood(function: LikelihoodFunction) -> Pointer:
    """Compile a function with the signature above. Keep the result: each call loads it again."""
    vector = np.empty(1)
    return pointer(function, (vector, vector, pack([[0.0]]), 0, 0, np.empty((1, 1)), vector))


@dataclass(frozen=True)
class CompiledLikelihood:
    compiled: Callable[[], Pointer]
    """Gives the result of `compile_likelihood`, so that nothing is compiled before it is needed."""
    data: Data
    size: int
    """The length of `eta`."""
    constant: float = 0.0
    """What the function leaves out of the log likelihood."""
    separable: bool = False
    log_concave: bool = False
    """In `eta` and the unconstrained auxiliaries together."""
    domain: tuple[float, float] = (-math.inf, math.inf)
    """The likelihood is zero unless every predictor is between these."""
    scratch: tuple[int, int] = (2, 0)
    """The least shape of `out`, which always has room for `eta` too."""
    cost: float = 1.0
    """Rough nanoseconds per entry of `eta`. It sizes batches, and so must not depend on the machine."""

    @property
    def has_boundary(self) -> bool:
        return math.isfinite(self.domain[0]) or math.isfinite(self.domain[1])

    def workspace(self, size: int | None = None) -> Floats:
        return np.empty((max(self.scratch[0], 2), max(self.scratch[1], self.size if size is None else size)))

    def evaluate(self, eta: Floats, aux: Floats, order: int = VALUE) -> tuple[float, Floats, Floats]:
        """The log likelihood with its constant, `out` and `aux_score`."""
        out, aux_score = self.workspace(), np.zeros(len(aux))
        value = self.compiled().call(np.array(eta, float), np.array(aux, float), self.data, 0, order, out, aux_score)
        return value + self.constant, out[:, : self.size], aux_score
