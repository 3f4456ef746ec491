"""The family behind `normal_means`."""

from dataclasses import dataclass

from bayesreg.design import Design
from bayesreg.errors import Notes
from bayesreg.families.base import Family
from bayesreg.likelihoods.glm.distributions import DISTRIBUTIONS
from bayesreg.likelihoods.glm.likelihood import GLM
from bayesreg.likelihoods.normal_means import MeansModel
from bayesreg.model.links import LINKS
from bayesreg.model.regression import Regression


@dataclass(frozen=True)
class NormalMeans(Family):
    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        return MeansModel(GLM(design, DISTRIBUTIONS["normal"], LINKS["identity"], notes))
