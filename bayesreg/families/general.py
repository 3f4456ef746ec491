"""Finite mixtures, zero-inflated counts and discrete choices."""

from dataclasses import KW_ONLY, dataclass

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, unknown
from bayesreg.families.base import Family, find_link
from bayesreg.likelihoods.choice import ChoiceModel
from bayesreg.likelihoods.glm.distributions import DISTRIBUTIONS
from bayesreg.likelihoods.mixtures.components import COMPONENTS
from bayesreg.likelihoods.mixtures.finite import MixtureModel
from bayesreg.likelihoods.mixtures.zero_inflated import ZeroInflatedModel
from bayesreg.model.regression import Regression
from bayesreg.runtime.arguments import whole_number

__all__ = ["Choice", "Mixture"]

MOST_COMPONENTS = 20


@dataclass(frozen=True)
class Mixture(Family):
    """A mixture of `k` regressions, each with its own coefficients.

    Parameters
    ----------
    distribution
        Of every component: "normal", "poisson", "binomial" or "exponential".
    k
        The number of components.
    equal_dispersion
        Whether normal components share one variance.
    order
        What the components are numbered by: "mean" (the mean response at the average covariates), "Dispersion",
        "Weight", or a coefficient's name.
    """

    distribution: str = "normal"
    k: int = 2
    _: KW_ONLY
    equal_dispersion: bool = False
    order: str = "mean"

    def __post_init__(self) -> None:
        object.__setattr__(self, "distribution", str(self.distribution).lower())
        object.__setattr__(self, "k", whole_number(self.k, "k, the number of components,", 2))
        if self.distribution not in COMPONENTS:
            raise unknown("distribution of a mixture's components:", self.distribution, COMPONENTS)
        if self.k > MOST_COMPONENTS:
            raise ModelError(f"k is {self.k:,}, and the limit is {MOST_COMPONENTS} components.")
        if not isinstance(self.equal_dispersion, bool):
            raise ModelError(f"equal_dispersion takes True or False, not {self.equal_dispersion!r}.")
        if self.equal_dispersion and self.distribution != "normal":
            raise ModelError(f"{self.distribution.title()} components have no dispersion. Leave out equal_dispersion.")

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        distribution = COMPONENTS[self.distribution]
        chosen = find_link(link, distribution)
        return MixtureModel(design, distribution, chosen, self.k, self.equal_dispersion, self.order, notes)


@dataclass(frozen=True)
class ZeroInflated(Family):
    """Counts with extra zeros. `fit` takes the names "zip" and "zinb"."""

    distribution: str

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        if link is not None and str(link).lower() != "log":
            raise ModelError(f"A zero-inflated model takes only the log link, not {link!r}.")
        return ZeroInflatedModel(design, DISTRIBUTIONS[self.distribution], notes)


@dataclass(frozen=True)
class Choice(Family):
    """The conditional logit. The data have a row per alternative, and the response marks the chosen one.

    Parameters
    ----------
    set
        The column that identifies a choice set, or several that do so together, such as `("subject", "task")`.
    """

    set: str | tuple[str, ...]

    def __post_init__(self) -> None:
        if isinstance(self.set, list):
            object.__setattr__(self, "set", tuple(self.set))
        if not (isinstance(self.set, str | tuple) and self.set and all(isinstance(name, str) for name in self.set)):
            raise ModelError("set= takes the name of the column that identifies a choice set, or a list of names.")

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.set,) if isinstance(self.set, str) else self.set

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        if link is not None and str(link).lower() != "logit":
            raise ModelError(f"A choice model takes only the logit link, not {link!r}.")
        return ChoiceModel(design, self.columns, notes)


NAMED: dict[str, Family] = {"zip": ZeroInflated("poisson"), "zinb": ZeroInflated("negbin")}
