"""Predictions for coded rows, a block at a time, so that memory never grows as rows times draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..analysis import Posterior
from ..arrays import Floats, Ints, distinct_rows
from ..design import Rows
from ..errors import ModelError, unknown
from ..models.base import Model
from ..models.regression import Regression
from ..parallel import one_blas_thread, spread
from .outcome import without_groups

BLOCK = 2**18
"""About how many numbers a block holds."""
STREAM = 16
"""The rows that share one random stream. A block is made of whole streams, so its size changes no simulated value."""
KINDS, EFFECTS = ("mean", "link", "response"), ("fitted", "zero", "new")
_WAVE = 16


def regression(model: Model, what: str) -> Regression:
    if not isinstance(model, Regression):
        raise ModelError(f"{what} needs a model that was fitted to rows of data with a formula, and this one was not.")
    return model


def in_blocks[R](function: Callable[[slice], R], rows: int, draws: int) -> Iterator[R]:
    """`function` of each slice of the rows, in order, on all cores. Only a few results are held at once."""
    step = STREAM * max(1, BLOCK // (STREAM * draws))
    for wave in range(0, rows, _WAVE * step):
        starts = range(wave, min(wave + _WAVE * step, rows), step)
        with one_blas_thread():
            results = spread(function, [slice(start, min(start + step, rows)) for start in starts])
        yield from results


def take(rows: Rows, index: Ints) -> Rows:
    """Some of the rows, or repeats of them. Groups and strata keep all their levels."""
    strata, groups = rows.strata and rows.strata.take(index), [group.take(index) for group in rows.groups]
    columns = {name: values[index] for name, values in rows.columns.items()}
    return Rows(
        rows.labels[index], columns, rows.matrix[index], rows.offset[index], strata, groups, rows.missing[index]
    )


@dataclass(frozen=True)
class Predictor:
    """One kind of prediction for `rows`, in each of the draws `x`."""

    model: Regression
    x: Floats
    rows: Rows
    kind: str = "mean"
    effects: str = "fitted"
    seed: int = 0

    @classmethod
    def of(cls, posterior: Posterior, new: Any, kind: str, effects: str) -> Predictor:
        """For the rows of `new`, or the fitted rows if that is None."""
        model = regression(posterior.model, "A prediction")
        for name, value, choices in (("kind", kind, KINDS), ("effects", effects, EFFECTS)):
            if not isinstance(value, str) or value not in choices:
                raise unknown(f"value of {name}=:", value, choices)
        if effects != "fitted" and not model.design.groups:
            raise ModelError(f"effects={effects!r} is for a model with random effects, and this one has none.")
        return cls(model, posterior.run.x, model.design.rows(new), kind, effects, posterior.seed)

    @property
    def size(self) -> int:
        return len(self.rows.labels)

    def link(self, part: slice) -> Floats:
        return self.model.linear_predictor(self.x, self.rows, part, self.effects, self.seed)

    def block(self, part: slice) -> Floats:
        """A row per draw and a column per data row. `part` is one of the slices of `in_blocks`."""
        if self.kind == "response":
            return np.hstack([self._simulated(start) for start in range(part.start, part.stop, STREAM)])
        eta = self.link(part)
        if self.kind == "link" and eta.ndim > 2:
            raise ModelError("A mixture has a linear predictor for each component. Use kind='mean' or 'response'.")
        return eta if self.kind == "link" else self.model.mean(eta, self.x)

    def _simulated(self, start: int) -> Floats:
        part = slice(start, min(start + STREAM, self.size))
        if hasattr(base := without_groups(self.model), "choices"):  # The rows of a choice set are drawn together.
            return np.asarray(base.choices(self.link, self.rows, part, self.seed))
        rng = np.random.default_rng([self.seed, 0x70726564, start])
        return np.asarray(self.model.simulate(self.link(part), self.x, self.rows, part, rng), float)

    def map[R](self, function: Callable[[Floats, slice], R]) -> Iterator[R]:
        """`function` of each block and its slice of the rows."""
        return in_blocks(lambda part: function(self.block(part), part), self.size, len(self.x))

    def on(self, index: Ints) -> Predictor:
        return replace(self, rows=take(self.rows, index))

    def distinct(self, *keys: Any) -> tuple[Predictor, Ints]:
        """The predictor of the rows that differ in their predictions or in `keys`, and which of them each row is."""
        rows = self.rows
        if self.kind == "response" or self.model.design.spec.extra:  # A choice depends on the other rows of its set.
            return self, np.arange(self.size)
        columns = [*rows.matrix.T, rows.offset, *keys, *([rows.strata.codes] if rows.strata else [])]
        columns += [column for group in rows.groups for column in (group.codes, *group.matrix.T)]
        first, which = distinct_rows(columns, self.size)
        return (self.on(first) if len(first) < self.size else self), which

    def sums(self, codes: Ints, weights: Floats) -> Floats:
        """The weighted sum over the rows with each code: a row per code and a column per draw."""
        predictor, which = self.distinct(codes)
        pooled, kept = np.bincount(which, weights), np.empty(predictor.size, np.int64)
        kept[which] = codes

        def add(values: Floats, part: slice) -> tuple[Ints, Floats]:
            local, found = pd.factorize(kept[part])
            return found, np.array([values[:, local == k] @ pooled[part][local == k] for k in range(len(found))])

        totals = np.zeros((kept.max() + 1, len(self.x)))
        for found, sums in predictor.map(add):
            totals[found] += sums
        return totals
