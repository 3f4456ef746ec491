"""Model families. `fit` takes a family's name for its defaults, or one of these objects for its options."""

from bayesreg.errors import ModelError, unknown
from bayesreg.likelihoods import normal_means  # noqa: F401  (A saved result may name its family.)
from bayesreg.likelihoods.choice.likelihood import Choice
from bayesreg.likelihoods.family import Family
from bayesreg.likelihoods.glm.distributions import DISTRIBUTIONS
from bayesreg.likelihoods.glm.likelihood import Generalized
from bayesreg.likelihoods.mixtures.finite import Mixture
from bayesreg.likelihoods.mixtures.zero_inflated import ZeroInflated
from bayesreg.likelihoods.survival.aft import AFT
from bayesreg.likelihoods.survival.cox import Cox
from bayesreg.likelihoods.survival.piecewise import Piecewise

__all__ = ["AFT", "Choice", "Cox", "Family", "Mixture", "Piecewise"]

REGISTRY: dict[str, Family] = {
    **{name: Generalized(name) for name in DISTRIBUTIONS},
    "cox": Cox(),
    "piecewise": Piecewise(),
    **{name: AFT(name) for name in ("weibull", "exponential", "lognormal", "loglogistic", "gengamma")},
    "zip": ZeroInflated("poisson"),
    "zinb": ZeroInflated("negbin"),
}
"""The families that have a name."""
_ALIASES = {
    "gaussian": "normal", "binary": "binomial", "bernoulli": "binomial",
    "inverse_gaussian": "igaussian", "negative_binomial": "negbin", "negbinomial": "negbin", "nb": "negbin",
}  # fmt: skip
_NEED_OPTIONS = {"mixture": 'families.Mixture("normal", k=2)', "choice": 'families.Choice(set="subject")'}


def find(family: object) -> Family:
    """The family that an object or a name stands for."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        raise ModelError(f"family= takes an object, not its class. Call it: families.{family.__name__}(...).")
    name = _ALIASES.get(str(family).lower(), str(family).lower())
    if name in _NEED_OPTIONS:
        raise ModelError(f"This family has options to set. Write, say, family={_NEED_OPTIONS[name]}.")
    if name not in REGISTRY:
        raise unknown("family", family, REGISTRY)
    return REGISTRY[name]
