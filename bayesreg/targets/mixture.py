"""The posterior of a finite mixture, with its components in order of their means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from bayesreg.errors import ModelError
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.base import Mode
from bayesreg.targets.columns import Columns
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.modes import climb, whiten
from bayesreg.thresholds import (
    FILLED_COMPONENT,
    FILLED_PER_COEFFICIENT,
    SEPARATE_COMPONENTS,
    SETTLED_LOGIT_SD,
    TOUCHING_COMPONENTS,
    VISITED_LOG_MASS,
)

ONE_COMPONENT, ROW_VALUE = 2, 2
"""A further order for a mixture's likelihood, and a further row of `out`. Given one component's predictors, it fills in
each observation's score, weight and log density, at a dispersion of 1 and without constants."""

ROW_COUNT = 4
"""The row of a mixture's `data.rows` that has the count of each distinct observation."""


class ConjugatePriors(NamedTuple):
    """Conjugate priors to propose from: normal for each component's basis coefficients, inverse gamma and Dirichlet."""

    mean: Floats
    precision: Floats
    shape: float
    scale: float
    concentration: Floats
    exact: bool
    """Whether they are the priors themselves."""


@dataclass(frozen=True, kw_only=True)
class MixtureTarget(DenseTarget):
    single: Columns
    """One component's columns."""
    average_row: Floats
    conjugate: ConjugatePriors
    exchangeable: bool
    """Whether relabelling the components leaves the prior as it is."""
    labels_switch: bool = False
    regular: bool = False
    """Whether each mode is near normal: every component is well filled, and far from trading places with another."""

    @property
    def has_boundary(self) -> bool:  # type: ignore[override]
        return not self.regular

    @classmethod
    def whitened(
        cls, starts: Sequence[Floats], at: Callable[[Floats], DenseTarget], relabel: Callable[[Floats], Floats],
        single: Columns, average_row: Floats, conjugate: ConjugatePriors, exchangeable: bool,
    ) -> MixtureTarget:  # fmt: skip
        """Modes are sought with the labels free. `relabel` puts parameters in order, so that no copy counts twice."""
        k, p = conjugate.mean.shape
        differences = np.diff(np.kron(np.eye(k), average_row), axis=0)

        def gaps(target: DenseTarget) -> Floats:
            return differences @ target.parameters_at(target.origin())[: k * p]

        peaks = []
        for start in starts:
            peak = climb(at(start)).target
            if not (gaps(peak) < 0).any():
                peaks.append(peak)
            elif exchangeable:
                peaks.append(at(relabel(peak.parameters_at(peak.origin()))))
        free = whiten(peaks) if peaks else None
        if free is None or not (exchangeable or (gaps(free) > 0).all()):
            raise ModelError(
                "Components are numbered from the lowest mean to the highest, but under these priors the data put them "
                "in another order. Renumber the priors, or give every component the same."
            )
        free = _strictly_ordered(free, differences)
        count = free.likelihood.data.rows[ROW_COUNT]
        modes = [mode for mode in free.modes if mode.log_mass > VISITED_LOG_MASS] or [Mode.standard(free.dim)]
        separation = min(_separation(free, mode, differences) for mode in modes)
        filled = all(_well_filled(free, mode, k, p, count.sum()) for mode in modes)
        data = free.likelihood.data._replace(table=(count / count.sum())[None])
        given = {f.name: getattr(free, f.name) for f in fields(DenseTarget)}
        given["likelihood"] = replace(free.likelihood, data=data)
        return cls(
            **given, single=single, average_row=average_row, conjugate=conjugate, exchangeable=exchangeable,
            labels_switch=separation < TOUCHING_COMPONENTS, regular=filled and separation > SEPARATE_COMPONENTS,
        )  # fmt: skip


def _separation(target: DenseTarget, mode: Mode, differences: Floats) -> float:
    """The least gap between neighbouring components' means, in the gap's own SDs."""
    x, _ = target.parameters(mode.center + np.vstack([target.origin(), mode.root.T]))
    gaps = x[:, : differences.shape[1]] @ differences.T
    return float((gaps[0] / np.linalg.norm(gaps[1:] - gaps[0], axis=0)).min())


def _well_filled(target: DenseTarget, mode: Mode, k: int, p: int, observations: float) -> bool:
    sticks = target.parameters_at(mode.center)[1 - k :]
    members = observations * np.append(sticks, 1.0) * np.append(1.0, np.cumprod(1 - sticks))
    logit_sd = np.linalg.norm((target.root @ mode.root)[1 - k :], axis=1)
    return bool(members.min() >= FILLED_COMPONENT + FILLED_PER_COEFFICIENT * p and logit_sd.max() < SETTLED_LOGIT_SD)


def _strictly_ordered(target: DenseTarget, differences: Floats) -> DenseTarget:
    """Where components coincide at the mode, the centre is moved a little, to where they are in order."""
    size = differences.shape[1]
    x = target.parameters(np.vstack([np.zeros(target.dim), 1e-3 * np.eye(target.dim)]))[0]
    gaps = x[:, :size] @ differences.T
    slopes = 1e3 * (gaps[1:] - gaps[0]).T
    short = np.maximum(0.01 * np.linalg.norm(slopes, axis=1) - gaps[0], 0.0)
    if not short.any():
        return target
    shift = np.linalg.lstsq(slopes, short)[0]
    modes = tuple(mode._replace(center=mode.center - shift) for mode in target.other_modes)
    return replace(target.moved(shift, np.eye(target.dim)), other_modes=modes)
