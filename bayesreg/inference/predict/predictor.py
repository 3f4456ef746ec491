"""Predictions for coded rows, a block at a time, so that memory never grows as rows times draws."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Rows
from bayesreg.design.columns import at_rows
from bayesreg.errors import ModelError, listing, unknown, warn
from bayesreg.inference.analysis import Posterior
from bayesreg.io.tables import as_frame
from bayesreg.model.base import Model
from bayesreg.model.distribution import Batch, HasChoiceSets
from bayesreg.model.predictive import Predictive, Predicts
from bayesreg.model.regression import Regression
from bayesreg.runtime.arrays import Floats, Ints, Part, distinct_rows
from bayesreg.runtime.parallel import one_blas_thread, parallel_map
from bayesreg.runtime.streams import derived_seed, stream

BLOCK = 2**18
"""About how many numbers a block holds."""
STREAM = 16
"""The rows that share one random stream. A block is made of whole streams, so its size changes no simulated value."""
KINDS, EFFECTS = ("mean", "link", "response"), ("fitted", "zero", "new")
_WAVE = 16
"""The blocks that are worked at once: enough to keep the cores busy."""
_HELD = 2**23
"""The most draws of sums that are held at once (64 MB). More sums than that take several passes over the rows."""


_NO_FORMULA = "needs a model that was fitted to rows of data with a formula, and this one was not."


def regression(model: Model, what: str) -> Regression:
    if not isinstance(model, Regression):
        raise ModelError(f"{what} {_NO_FORMULA}")
    return model


def predicting(model: Model) -> Predicts:
    if not isinstance(model, Predicts):
        raise ModelError(f"A prediction {_NO_FORMULA}")
    return model


def in_blocks[R](function: Callable[[slice], R], rows: int, draws: int) -> Iterator[R]:
    """`function` of each slice of the rows, in order, on all cores. Only a few results are held at once."""
    step = STREAM * max(1, BLOCK // (STREAM * draws))
    for wave in range(0, rows, _WAVE * step):
        starts = range(wave, min(wave + _WAVE * step, rows), step)
        with one_blas_thread():
            results = parallel_map(function, [slice(start, min(start + step, rows)) for start in starts])
        yield from results


def take(rows: Rows, index: Ints) -> Rows:
    """Some of the rows, or repeats of them. Groups and strata keep all their levels."""
    strata, groups = rows.strata and rows.strata.take(index), [group.take(index) for group in rows.groups]
    columns = {name: values[index] for name, values in rows.columns.items()}
    return Rows(
        rows.labels[index], columns, rows.matrix[index], rows.offset[index], strata, groups, rows.missing[index]
    )


def new_groups_note(rows: Rows) -> str:
    """How many rows are in groups that the fit did not see. Empty if none are."""
    new, found = np.zeros(len(rows.labels), bool), {}
    for group in rows.groups:
        if (own := group.is_new & ~rows.missing).any():
            new |= own
            found[group.name] = listing((group.levels[code] for code in np.unique(group.codes[own])), 5)
    if not found:
        return ""
    levels = "; ".join(f"{name} = {levels}" for name, levels in found.items())
    return (
        f"Rows in new groups: {new.sum():,} of {len(new):,} ({levels}). The fit did not see these, so their effects "
        "come from the population of groups."
    )


def _contents(frame: pd.DataFrame) -> list[object]:
    """All that can tell one batch of rows from another: its index and every column, used by the model or not."""
    arrays = [frame.index.to_numpy(), *(column.to_numpy() for _, column in frame.items())]
    return [values if values.dtype.kind in "biuf" else "\0".join(map(str, values)) for values in arrays]


@dataclass(frozen=True)
class Predictor:
    """One kind of prediction for `rows`, in each of the draws `x`. It is NaN for the rows that lack a predictor."""

    model: Predictive
    x: Floats
    rows: Rows
    kind: str = "mean"
    effects: str = "fitted"
    seed: int = 0
    """The fit's own, for what all calls share, such as a new group's effect."""
    noise: int = 0
    """The seed of new responses, which belongs to this call alone."""

    @classmethod
    def of(cls, posterior: Posterior, new: Any, kind: str, effects: str, seed: int | None = None) -> Predictor:
        """For the rows of `new`, or the fitted rows if that is None. It warns of groups that were not fitted."""
        model = predicting(posterior.model).predictive
        for name, value, choices in (("kind", kind, KINDS), ("effects", effects, EFFECTS)):
            if not isinstance(value, str) or value not in choices:
                raise unknown(f"value of {name}=:", value, choices)
        if effects != "fitted" and not model.design.groups:
            raise ModelError(f"effects={effects!r} is for a model with random effects, and this one has none.")
        if seed is not None and (isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0):
            raise ModelError(f"seed= takes a whole number, 0 or more, not {seed!r}.")
        frame = None if new is None else as_frame(new)
        rows = model.design.rows(frame, groups=effects != "zero")
        if frame is not None and isinstance(model.distribution, HasChoiceSets):
            rows = model.distribution.checked(model.design, rows)
        if effects == "fitted" and (note := new_groups_note(rows)):
            warn(note)
        noise = 0
        if kind == "response":
            noise = derived_seed(posterior.seed, "responses", seed, effects, [] if frame is None else _contents(frame))
        return cls(model, posterior.run.x, rows, kind, effects, posterior.seed, noise)

    @property
    def size(self) -> int:
        return len(self.rows.labels)

    @property
    def effects_note(self) -> str:
        """Which random effects the rows have, unless they are all fitted ones."""
        if self.effects == "zero":
            return "Random effects are at zero."
        if self.effects == "new":
            return f"Rows in new groups: all {self.size:,}. Their effects come from the population of groups."
        return new_groups_note(self.rows)

    @property
    def missing_note(self) -> str:
        if not self.rows.missing.any():
            return ""
        rows = at_rows(self.rows.missing, self.rows.labels)
        if isinstance(self.model.distribution, HasChoiceSets):
            return f"a predictor is missing in the choice set of {rows}"
        return f"a predictor is missing in {rows}"

    def batch(self, part: Part = slice(None)) -> Batch:
        return Batch(self.model.design, self.rows, part)

    def link(self, part: Part) -> Floats:
        return self._masked(self._link(part), part)

    def block(self, part: Part) -> Floats:
        """A row per draw and a column per data row. `part` is a slice of the rows, or their positions in order."""
        if self.kind == "response":
            return self._masked(self._responses(part), part)
        eta = self._link(part)
        if self.kind == "link" and eta.ndim > 2:
            raise ModelError("A mixture has a linear predictor for each component. Use kind='mean' or 'response'.")
        return self._masked(eta if self.kind == "link" else self.model.mean(eta, self.x, self.rows, part), part)

    def _link(self, part: Part) -> Floats:
        return self.model.linear_predictor(self.x, self.rows, part, self.effects, self.seed)

    def _masked(self, values: Floats, part: Part) -> Floats:
        missing = self.rows.missing[part]
        return np.where(missing, np.nan, values) if missing.any() else values

    def _responses(self, part: Part) -> Floats:
        """A row's responses are the same whichever other rows are in `part`."""
        index = np.arange(*part.indices(self.size)) if isinstance(part, slice) else part
        if isinstance(self.model.distribution, HasChoiceSets):
            utility = functools.partial(self.model.terms, self.x, self.rows, effects=self.effects, seed=self.seed)
            return self.model.distribution.choices(utility, self.batch(index), self.noise)
        columns = []
        for start in np.unique(index - index % STREAM).tolist():
            whole = slice(start, min(start + STREAM, self.size))
            drawn = self.model.simulate(self._link(whole), self.x, self.rows, whole, stream(self.noise, start))
            wanted = index[(index >= start) & (index < whole.stop)] - start
            columns.append(drawn if len(wanted) == drawn.shape[1] else drawn[:, wanted])
        return np.hstack(columns, dtype=float)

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
        columns = [*rows.matrix.T, rows.offset, rows.missing, *keys, *([rows.strata.codes] if rows.strata else [])]
        columns += [column for group in rows.groups for column in (group.codes, *group.matrix.T)]
        columns += self.model.distribution.row_keys(self.batch())
        first, which = distinct_rows(columns, self.size)
        return (self.on(first) if len(first) < self.size else self), which

    def sums(self, codes: Ints, weights: Floats, count: int) -> Iterator[Floats]:
        """The weighted sum over the rows with each of `count` codes: a row per code and a column per draw.

        They come a run of codes at a time.
        """
        predictor, which = self.distinct(codes)
        pooled, kept = np.bincount(which, weights), np.empty(predictor.size, np.int64)
        kept[which] = codes
        step = max(1, _HELD // len(self.x))
        for first in range(0, count, step):
            index = np.flatnonzero((kept >= first) & (kept < first + step) & (pooled != 0))
            yield predictor._sums(index, kept[index] - first, pooled[index], min(step, count - first))

    def _sums(self, index: Ints, codes: Ints, weights: Floats, count: int) -> Floats:
        def add(part: slice) -> tuple[Ints, Floats]:
            values, (local, found) = self.block(index[part]), pd.factorize(codes[part])
            return found, np.array([values[:, local == k] @ weights[part][local == k] for k in range(len(found))])

        totals = np.zeros((count, len(self.x)))
        for found, sums in in_blocks(add, len(index), len(self.x)):
            totals[found] += sums
        return totals
