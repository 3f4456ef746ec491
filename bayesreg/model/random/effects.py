"""The random effects: their factors, their SDs and correlations, and their part of a linear predictor."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg.design import Group, Rows
from bayesreg.errors import ModelError, unknown
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Floats, Ints, Part
from bayesreg.runtime.streams import stream
from bayesreg.targets.grouped.factors import GroupingFactor


class Correlation(NamedTuple):
    """Between two effects of a factor, in a term of `size` effects that starts with the factor's effect `first`."""

    name: str
    factor: str
    row: int
    column: int
    first: int
    size: int


@dataclass(frozen=True)
class RandomEffects:
    """A draw has the `first` other parameters, then `parameters`, and then the effects."""

    first: int
    parameters: tuple[Parameter, ...]
    """In the formula's order: the SDs, then the correlations. A draw holds the latter as partial correlations."""
    factors: list[GroupingFactor]
    """From the fewest levels to the most, which is the order of the effects in a draw."""
    correlations: list[Correlation]

    @property
    def size(self) -> int:
        """The number of effects."""
        return sum(factor.size for factor in self.factors)

    @property
    def places(self) -> dict[str, int]:
        """Where each of `parameters` is in a draw."""
        return {parameter.name: j for j, parameter in enumerate(self.parameters, self.first)}

    def factor(self, name: object) -> GroupingFactor:
        """The factor of this name, or the only one."""
        by_name = {factor.name: factor for factor in self.factors}
        if name is None:
            if len(by_name) > 1:
                raise ModelError(f"Name one of the groups: {', '.join(by_name)}.")
            return self.factors[0]
        if not isinstance(name, str) or name not in by_name:
            raise unknown("group", name, by_name)
        return by_name[name]

    def eta(self, x: Floats) -> Floats:
        """Their part of the likelihood's predictors, at one draw."""
        return np.sum([np.vecdot(factor.of(x)[factor.codes], factor.matrix) for factor in self.factors], axis=0)

    def add_to(self, eta: Floats, x: Floats, rows: Rows, part: Part, afresh: bool, seed: int) -> None:
        """Add their part of the predictors, by draw and row. With `afresh`, every level is taken as a new one."""
        for factor in self.factors:
            terms = [group for group in rows.groups if group.name == factor.name]
            columns = {name: column[part] for group in terms for name, column in zip(group.effects, group.matrix.T)}
            codes, levels = pd.factorize(terms[0].codes[part])
            effects = _effects(factor, x, terms[0], levels, afresh, seed)
            for k, name in enumerate(factor.effects):
                eta += effects[:, codes, k] * columns[name]

    def publish(self, x: Floats) -> dict[str, Floats]:
        printed = {name: x[:, j] for name, j in self.places.items()}
        roots = {name: self.factor(name).correlation_root(x) for name in {c.factor for c in self.correlations}}
        for c in self.correlations:
            printed[c.name] = np.vecdot(roots[c.factor][:, c.row], roots[c.factor][:, c.column])
        return printed

    def with_values(self, x: Floats, values: dict[str, float]) -> Floats:
        """A draw with some SDs and correlations set. The effects are left as NaN, which starts them at their means."""
        printed = {name: column[0] for name, column in self.publish(x[None]).items()} | values
        new = np.concatenate([x[: self.first], [printed[name] for name in self.places], np.full(self.size, np.nan)])
        for factor in self.factors:
            factor.make_partial(new)
        return new

    def information(self) -> dict[str, object]:
        described = (f"{', '.join(f.effects)} by {f.name} ({len(f.levels):,} levels)" for f in self.factors)
        rows: dict[str, object] = {"Random Effects": "; ".join(described)}
        return rows | {"Frailty": "Gamma, with mean 1"} if self.factors[0].gamma else rows


def _effects(factor: GroupingFactor, x: Floats, group: Group, codes: Ints, afresh: bool, seed: int) -> Floats:
    """By draw, level and effect. A level that was not fitted has a random stream of its own."""
    fitted = (codes < len(factor.levels)) & (not afresh)
    effects = factor.of(x)[:, np.where(fitted, codes, 0)]
    if not fitted.all():
        root = factor.root(x)
        for k in np.flatnonzero(~fitted):
            effects[:, k] = factor.draw(root, stream(seed, "new group", factor.name, group.levels[codes[k]]))
    return effects
