"""What is left of a regression that was saved without its rows: enough to predict new ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes
from bayesreg.model.aliasing import Aliasing
from bayesreg.model.base import Model
from bayesreg.model.distribution import Distribution
from bayesreg.model.fixed import FixedCoefficients
from bayesreg.model.predictive import Predictive
from bayesreg.model.random.effects import RandomEffects
from bayesreg.model.regression import Regression
from bayesreg.priors.joint import JointPrior, Parameter
from bayesreg.targets.grouped.factors import GroupingFactor


@dataclass(frozen=True, eq=False)
class WithoutRows(Model):
    predictive: Predictive
    tail_index: float
    notes: Notes

    @staticmethod
    def to_plain(model: Regression, prior: JointPrior) -> dict[str, Any]:
        predictive, factors = model.predictive, model.random.factors if model.random else []
        return {
            "learnt": predictive.distribution.learnt,
            "fixed": predictive.fixed._asdict(),
            "aliasing": predictive.aliasing and predictive.aliasing._asdict(),
            "factors": [[f.name, f.levels, f.effects, f.places, f.start, f.gamma] for f in factors],
            "tail_index": model.predictor_tail_index(prior),
        }

    @classmethod
    def from_plain(cls, design: Design, distribution: Distribution, plain: Mapping[str, Any]) -> WithoutRows:
        fixed = FixedCoefficients(**plain["fixed"])
        factors = [
            GroupingFactor(
                name, levels, effects, np.zeros(0, np.int64), np.zeros((0, len(effects))), places, start, gamma
            )
            for name, levels, effects, places, start, gamma in plain["factors"]
        ]
        random = RandomEffects(fixed.size + len(distribution.parameters), (), factors, []) if factors else None
        aliasing = plain["aliasing"] and Aliasing(**plain["aliasing"])
        return cls(Predictive(design, distribution, fixed, random, aliasing), plain["tail_index"], Notes())

    def predictor_tail_index(self, prior: JointPrior) -> float:
        return self.tail_index

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return ()

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise ModelError("This fit was saved without its rows.")

    prior = target = loglike = fingerprint = information = _refuse
