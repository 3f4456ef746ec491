"""The likelihood of independent numbers, from nothing more than the log density of one."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes
from bayesreg.likelihoods.family import Family
from bayesreg.model.distribution import Distribution
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import Likelihood, Outcome
from bayesreg.runtime.arrays import Floats, Part
from bayesreg.runtime.jit import Pointer
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, CompiledLikelihood, Data, compile_likelihood, pack

type RowFormula = Callable[[Any, Any, Any], Any]
"""An `inline` function of (y, eta, aux), for numbers in a kernel and for NumPy arrays. `aux[k]` is a parameter.

It returns the log density, its derivative by eta, a working weight that is about minus the second derivative and never
negative, and a tuple of the derivatives by the parameters, which is `(0.0,)` if there are none.
"""

_Y, _FREQ = range(2)


class RowDistribution(Distribution, ABC):
    """A subclass sets `row`, `scale` and `parameters`, each of which has a default prior."""

    label: str
    row: RowFormula
    """A static method."""

    @abstractmethod
    def start(self, y: Floats) -> tuple[Floats, list[float]]:
        """A rough predictor for each response, and rough values of the parameters."""


@dataclass(frozen=True)
class RowFamily(Family):
    """A subclass sets `rows` to its distribution."""

    rows: ClassVar[RowDistribution]

    def likelihood(self, design: Design, link: str | None, notes: Notes) -> IndependentRows:
        if link is not None:
            raise ModelError(f"The {self.rows.label} family takes no link. Leave link= out.")
        return IndependentRows(design, self.rows)

    def restored(self, design: Design, link: str | None, learnt: Mapping[str, Any]) -> RowDistribution:
        return self.rows


class IndependentRows(Likelihood):
    distribution: RowDistribution

    def __init__(self, design: Design, distribution: RowDistribution) -> None:
        spec = design.spec
        if design.left.kind != "plain" or design.strata or spec.weight or spec.se or spec.event is not None:
            raise ModelError(
                f"The {distribution.label} family takes one numeric response, and no strata(), weight=, se= or event=."
            )
        self.design, self.distribution, self.y = design, distribution, design.numbers("y")
        self.rows, self.count, self.outcome = np.arange(design.size), design.freq, Outcome.seen(self.y)
        self.unit = float(np.std(distribution.start(self.y)[0] - design.offset)) or 1.0
        function = functools.partial(_compiled, distribution.row)
        self.kernel = CompiledLikelihood(function, pack([self.y, design.freq]), design.size, separable=True)

    def starts(self, fixed: FixedEffects) -> list[Floats]:
        eta, aux = self.distribution.start(self.y)
        return [np.append(fixed.project(eta), aux)]

    def pointwise(self, eta: Floats, aux: Floats, part: Part) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(self.distribution.row(self.y[part], eta, aux.T[..., None])[0])

    def information(self) -> dict[str, object]:
        return {"Distribution": self.distribution.label, "Dependent Variable": self.design.left.text}


@functools.cache
def _compiled(row: RowFormula) -> Pointer:
    def rows(eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats) -> float:
        y, freq, total = data.rows[_Y, first:], data.rows[_FREQ, first:], 0.0
        if order == VALUE:
            for i in range(len(eta)):
                total += freq[i] * row(y[i], eta[i], aux)[0]
        else:
            for k in range(len(aux)):
                aux_score[k] = 0.0
            for i in range(len(eta)):
                value, score, weight, by_aux = row(y[i], eta[i], aux)
                total, out[SCORE, i], out[WEIGHT, i] = total + freq[i] * value, freq[i] * score, freq[i] * weight
                for k in range(len(aux)):
                    aux_score[k] += freq[i] * by_aux[k]
        return total if abs(total) < np.inf else -np.inf

    return compile_likelihood(rows)
