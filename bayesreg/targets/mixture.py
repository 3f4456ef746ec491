"""The posterior of a finite mixture, with its components in order of their means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from bayesreg.errors import ModelError
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.columns import Columns
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.modes import climb, whiten

ONE_COMPONENT, ROW_VALUE = 2, 2
"""A further order for a mixture's likelihood, and a further row of `out`. Given one component's predictors, it fills in
each observation's score, weight and log density, at a dispersion of 1 and without constants."""

ROW_COUNT = 4
"""The row of a mixture's `data.rows` that has the count of each distinct observation."""
_TOUCHING, _APART = 3.0, 6.0
"""Gaps between two components' means, in the gap's SDs: under the first a chain meets 0, over the second never."""


class StandIn(NamedTuple):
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
    stand_in: StandIn
    exchangeable: bool
    """Whether relabelling the components leaves the prior as it is."""
    labels_switch: bool = False
    regular: bool = False
    """Whether each mode is near normal: every component is well filled, and far from trading places with another."""

    @property
    def walled(self) -> bool:  # type: ignore[override]
        return not self.regular

    @classmethod
    def whitened(
        cls, starts: Sequence[Floats], at: Callable[[Floats], DenseTarget], relabel: Callable[[Floats], Floats],
        single: Columns, average_row: Floats, stand_in: StandIn, exchangeable: bool,
    ) -> MixtureTarget:  # fmt: skip
        """Modes are sought with the labels free. `relabel` puts parameters in order, so that no copy counts twice."""
        k, p = stand_in.mean.shape
        differences = np.diff(np.kron(np.eye(k), average_row), axis=0)

        def top(target: DenseTarget) -> Floats:
            return np.asarray(target.parameters(np.zeros((1, target.dim)))[0][0])

        peaks = [climb(at(x)).target for x in starts]
        crossed = [(differences @ top(peak)[: k * p] < 0).any() for peak in peaks]
        peaks = [
            at(relabel(top(peak))) if swap else peak for peak, swap in zip(peaks, crossed) if exchangeable or not swap
        ]
        free = whiten(peaks) if peaks else None
        if free is None or not (exchangeable or (differences @ top(free)[: k * p] > 0).all()):
            raise ModelError(
                "Components are numbered from the lowest mean to the highest, but under these priors the data put them "
                "in another order. Renumber the priors, or give every component the same."
            )
        free = _off_the_wall(free, differences)
        count = free.likelihood.data.rows[ROW_COUNT]
        modes = [(m.center, m.root) for m in free.modes if m.log_mass > -9] or [(np.zeros(free.dim), np.eye(free.dim))]
        separation, regular = np.inf, True
        for center, root in modes:
            x = free.parameters(center + np.vstack([np.zeros(free.dim), root.T]))[0]
            gaps = x[:, : k * p] @ differences.T
            separation = min(separation, (gaps[0] / np.linalg.norm(gaps[1:] - gaps[0], axis=0)).min())
            sticks = x[0, 1 - k :]
            members = count.sum() * np.append(sticks, 1.0) * np.append(1.0, np.cumprod(1 - sticks))
            spread = np.linalg.norm((free.root @ root)[1 - k :], axis=1)  # Of the sticks' logits.
            regular &= bool(members.min() >= 20 + 5 * p and spread.max() < 0.3)
        data = free.likelihood.data._replace(table=(count / count.sum())[None])
        given = {f.name: getattr(free, f.name) for f in fields(DenseTarget)}
        given["likelihood"] = replace(free.likelihood, data=data)
        return cls(
            **given, single=single, average_row=average_row,
            stand_in=stand_in, exchangeable=exchangeable,
            labels_switch=separation < _TOUCHING, regular=regular and separation > _APART,
        )  # fmt: skip


def _off_the_wall(target: DenseTarget, differences: Floats) -> DenseTarget:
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
