"""The family behind `normal_means`."""

from dataclasses import dataclass

from ..design import Design
from ..errors import Notes
from ..models.distributions import DISTRIBUTIONS
from ..models.glm import GLM
from ..models.grouped.means import MeansModel
from ..models.links import LINKS
from ..models.regression import Regression
from .base import Family


@dataclass(frozen=True)
class NormalMeans(Family):
    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        return MeansModel(GLM(design, DISTRIBUTIONS["normal"], LINKS["identity"], notes))
