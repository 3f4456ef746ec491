"""What a family is, and the generalised linear ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.likelihoods.glm.distributions import DISTRIBUTIONS, Distribution
from bayesreg.likelihoods.glm.likelihood import GLM
from bayesreg.model.links import LINKS, Link
from bayesreg.model.regression import Regression


@dataclass(frozen=True)
class Family(ABC):
    """A class of models with its own options, which are plain numbers, text and tuples of them."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads beside the formula's."""
        return ()

    @abstractmethod
    def model(self, design: Design, link: str | None, notes: Notes) -> Regression: ...


@dataclass(frozen=True)
class Generalized(Family):
    """A generalised linear model. `fit` also takes the distribution's name alone."""

    distribution: str

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        distribution = DISTRIBUTIONS[self.distribution]
        return GLM(design, distribution, find_link(link, distribution), notes)


def find_link(name: str | None, distribution: Distribution) -> Link:
    key = distribution.links[0] if name is None else str(name).lower()
    if key not in LINKS:
        raise unknown("link", name, LINKS)
    if key not in distribution.links:
        raise ModelError(
            f"The {key} link does not suit family='{distribution.name}'. Use {listing(distribution.links)}."
        )
    return LINKS[key]


NAMED: dict[str, Family] = {name: Generalized(name) for name in DISTRIBUTIONS}
