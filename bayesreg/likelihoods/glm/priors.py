"""Default priors of generalised linear models, and the conditions under which their posteriors exist."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesreg.errors import ModelError, listing
from bayesreg.model import existence, heavy_tails
from bayesreg.options import DISPERSION_PRIORS, Options
from bayesreg.priors import Gamma, Improper, StudentT
from bayesreg.priors.coefficients import Choice
from bayesreg.priors.distributions import Power
from bayesreg.priors.joint import Assignment, JointPrior, positive_prior
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Bools
from bayesreg.targets.columns import invert_upper

if TYPE_CHECKING:
    from bayesreg.likelihoods.glm.likelihood import GLM

EXTRA_DISPERSION = Gamma(shape=0.5, rate=0.1)
"""The default for a dispersion that has no units and may be 0: half-normal on its root, with an SD of 2.2."""
WEAK_SPREAD = 3.0

_LABELS = {1.0: "", 0.5: "on the root of Dispersion", -1.0: "on the precision, 1/Dispersion"}
_CONSTANT_WEIGHTS = {("normal", "identity"), ("gamma", "log"), ("igaussian", "inverse")}


def dispersion_prior(model: GLM, options: Options) -> Assignment:
    index = len(model.coefficients)
    for option, power in DISPERSION_PRIORS.items():
        if (given := getattr(options, option)) is not None:
            if getattr(given, "on", None) is not None:
                raise ModelError("on= is for groupprior. Choose among dispersionprior, scaleprior and precisionprior.")
            return positive_prior(index, given, option, power, _LABELS[power])
    if model.dispersion == "scale":
        return Assignment((index,), Improper(), stated=False)
    unit = max(model.mean_weight, float(model.ml.x[-1]) / 2.5 if model.ml.converged else 0.0)
    return Assignment(
        (index,), replace(EXTRA_DISPERSION, rate=EXTRA_DISPERSION.rate / unit), label="(weak default)", stated=False
    )


def ensure_posterior(model: GLM, prior: JointPrior, choice: Choice, default: Bools) -> JointPrior:
    distribution, link = model.distribution, model.link.name
    what = f"family='{distribution.name}' with the {link} link"
    if choice.jeffreys:
        if link not in distribution.jeffreys:
            raise ModelError(f"Jeffreys' prior is not known to give a posterior for {what}. Use the default prior.")
        prior = _with_jeffreys(model, prior, choice.jeffreys.conditional)
    elif link not in distribution.flat:
        if (refused := prior.improper[: prior.coefficients] & ~default).any():
            raise ModelError(
                f"A uniform prior is not known to give a posterior for {what}. Give "
                f"{listing(np.array(model.coefficients)[refused])} a proper prior, or leave it to the default."
            )
        prior = _with_weak_prior(model, prior, default)
    elif names := model.unbounded(prior):
        cause = f"There is no posterior under a uniform prior for {listing(names)}: {model.separation}."
        if default.all() and link in distribution.jeffreys:
            if prior.coefficients > limits.DEFAULT_JEFFREYS:
                raise ModelError(
                    f"{cause} With over {limits.DEFAULT_JEFFREYS} coefficients Jeffreys' prior is too slow to be the "
                    "default. Write a factor with many levels as (1 | id), or give a prior such as "
                    "coeffprior=priors.Normal(sd=2.5) or 'jeffreys'."
                )
            prior = _with_jeffreys(model, replace(prior, title="Jeffreys' Prior"), conditional=False)
            slow = " With this many it may take minutes; a normal prior or (1 | id) is far quicker."
            model.notes.add(f"{cause} Jeffreys' prior is used for the coefficients.{slow * (prior.coefficients > 100)}")
        else:
            prior = model.with_weak_prior(prior, default, model.typical, WEAK_SPREAD, step=2 * WEAK_SPREAD)
            if left := model.unbounded(prior):
                raise model.no_posterior(left)
            model.notes.add(f"{cause} A weak normal prior is used where none was given.")
    if model.dispersion == "scale":
        _check_scale(model, prior)
    elif model.dispersion == "extra":
        _check_extra(model, prior)
    return prior


def _with_weak_prior(model: GLM, prior: JointPrior, which: Bools) -> JointPrior:
    """The prior is widened where the effects in the data are larger than the predictor's unit."""
    ml, p, root, centre = model.ml, prior.coefficients, model.columns.root, model.no_effects(model.typical)
    effects, rough = (float(np.linalg.norm(root @ (x[:p] - centre))) for x in (ml.x, model.starts()[0]))
    if ml.infinite or not np.trace(root @ ml.covariance[:p, :p] @ root.T) < effects**2:  # Too ill-determined to trust.
        effects = rough
    return model.with_weak_prior(prior, which, model.typical, WEAK_SPREAD * max(model.unit, effects))


def _with_jeffreys(model: GLM, prior: JointPrior, conditional: bool) -> JointPrior:
    """Where the weights do not depend on the coefficients, Jeffreys' prior is flat."""
    p = prior.coefficients
    prior = replace(prior, jeffreys=(model.distribution.name, model.link.name) not in _CONSTANT_WEIGHTS)
    if conditional and model.dispersion == "extra":
        raise ModelError("The conditional Jeffreys prior needs a dispersion that multiplies the variance.")
    if conditional and model.dispersion:
        return replace(prior, assignments=(*prior.assignments, Assignment((p,), Power(-p / 2))))
    return prior


def _dispersion_tails(model: GLM, prior: JointPrior) -> tuple[float, float]:
    """The rates at which the posterior of log phi falls as phi goes to 0, if the fit is perfect, and to infinity."""
    p, n = prior.coefficients, model.count.sum()
    tails = np.sum([a.tails for a in prior.assignments if a.indices == (p,)], axis=0)
    conditional = sum(len(a.indices) for a in prior.assignments if a.by >= 0)
    return tails[0] - (n - p + conditional) / 2, tails[1] + n * model.distribution.decay - _growth(model, prior).sum()


def _growth(model: GLM, prior: JointPrior) -> np.ndarray:
    """For each coefficient, the power of phi that the prior mass within its likelihood grows as."""
    return prior.improper[: prior.coefficients] * model.distribution.flat.get(model.link.name, 0.0)


def _check_scale(model: GLM, prior: JointPrior) -> None:
    near_zero, far_out = _dispersion_tails(model, prior)
    remedy = "Give the dispersion a proper prior, such as dispersionprior=priors.InverseGamma(shape=2, scale=1)."
    if far_out <= 0:
        raise ModelError(
            f"Too few rows: {model.count.sum():,.0f} observations give no posterior for {prior.coefficients} "
            f"coefficients and the dispersion under these priors. Drop terms, or use proper priors. {remedy}"
        )
    perfect = model.perfect and not any(_adds_residual(a, model) for a in prior.assignments)
    if near_zero <= 0 and (perfect or _perfect_in_the_limit(model)):
        raise ModelError(
            f"The terms {listing(model.design.coding.terms)} fit {model.design.left.text} perfectly, so this prior "
            f"cannot keep the dispersion from 0, and gives no usable posterior. "
            f"Is the response among the terms, or constant? {remedy}"
        )


def _perfect_in_the_limit(model: GLM) -> bool:
    """Whether a normal response is matched as predictors go to infinity, as a group of zeros is under the log link."""
    if model.distribution.response != "real" or model.link.name == "identity":
        return False
    with np.errstate(all="ignore"):
        eta = model.link.forward(model.row_mean) - model.columns.offset
    far, matrix = np.isinf(eta), model.columns.matrix @ invert_upper(model.columns.root)
    if not far.any() or np.isnan(eta).any() or (model.observed.y != model.row_mean[model.pool.row]).any():
        return False
    residual = eta[~far] - matrix[~far] @ np.linalg.lstsq(matrix[~far], eta[~far])[0]
    if np.abs(residual).max(initial=0) > 1e-12 * np.abs(eta[~far]).max(initial=model.unit):
        return False
    space = existence.open_space(matrix[far] * np.sign(eta[far])[:, None], matrix[~far])
    return bool((np.linalg.norm(matrix[far] @ space, axis=1) > 1e-6 * np.linalg.norm(space)).all())


def _adds_residual(a: Assignment, model: GLM) -> bool:
    """A conditional prior acts as further observations, which a perfect fit does not match unless it is their mean."""
    estimate = model.ml.x[list(a.indices)]
    rounding = 1e-10 * model.unit / np.linalg.norm(model.columns.root[:, list(a.indices)], axis=0) if a.by >= 0 else 0
    return a.by >= 0 and all(
        (np.abs(getattr(part, "mean", 0.0) - estimate) > rounding).any() for _, part in a.components
    )


def _check_extra(model: GLM, prior: JointPrior) -> None:
    assignment = prior.of(prior.coefficients)
    assert assignment is not None
    near_zero, far_out = assignment.tails
    remedy = "Leave it to the default, or give one such as dispersionprior=priors.Exponential(rate=0.5)."
    if not assignment.prior.proper:
        raise ModelError(f"An improper prior is not known to give a posterior for this dispersion. {remedy}")
    if near_zero < 0.05 and not model.ml.infinite:
        # The likelihood levels off at phi = 0, where such a prior has nearly all its mass, spread over e^-1000s.
        gap = model.loglike(np.append(model.ml.x[:-1], 1e-12 * model.mean_weight)) - model.ml.loglike
        if gap - math.log(near_zero) > math.log(1e-4):
            raise ModelError(
                f"{assignment.prior!r} puts nearly all its mass on dispersions too small to tell from 0, "
                f"which these data do not rule out, so it would decide the answer. {remedy}"
            )
    if _extra_tail(model, prior, far_out) <= 0:
        raise ModelError(f"Too few positive counts to give a posterior under this prior for the dispersion. {remedy}")


def _extra_tail(model: GLM, prior: JointPrior, prior_tail: float) -> float:
    """As phi grows, each count that is not at an end of its range has a likelihood of about 1 / phi."""
    observed, binomial = model.observed, model.distribution.response == "binomial"
    inside = (observed.y > 0) & (observed.y < observed.trials if binomial else True)
    spreading = 0 if binomial or model.link.name != "log" else prior.improper[: prior.coefficients].sum()
    return float(prior_tail + model.design.freq @ inside - spreading)


def tail_indices(model: GLM, prior: JointPrior) -> dict[str, float]:
    """For each parameter with polynomial tails, the order from which its moments are infinite."""
    indices = _through_dispersion(model, prior) if model.dispersion else {}
    if (side := model.distribution.plateau.get(model.link.name)) is not None:
        every = np.ones(prior.coefficients, bool)
        orders = heavy_tails.orders(prior, every, lambda free: _plateau_cone(model, side, free), 2)
        indices |= {name: order for name, order in zip(model.coefficients, orders) if order < math.inf}
    return indices


def _plateau_cone(model: GLM, side: float, free: Bools) -> tuple[Bools, int]:
    if not side:
        return free, int(free.sum())
    space = existence.open_space(side * model.columns.matrix[:, free], np.zeros((0, free.sum())))
    moving = free.copy()
    moving[free] = space.any(axis=1)
    return moving, space.shape[1]


def _through_dispersion(model: GLM, prior: JointPrior) -> dict[str, float]:
    if model.dispersion == "extra":
        tail = _extra_tail(
            model, prior, next(a for a in prior.assignments if a.indices == (prior.coefficients,)).tails[1]
        )
        growth = prior.improper[: prior.coefficients] * float(model.distribution.response == "count")
    else:
        tail, growth = _dispersion_tails(model, prior)[1], _growth(model, prior)
    indices = {name: tail / power for name, power in zip(model.coefficients, growth) if power}
    for a in prior.assignments:
        if a.by >= 0:
            indices |= {prior.names[j]: 2 * tail for j in a.indices}
        elif isinstance(a.prior, StudentT) and a.indices[0] < prior.coefficients and model.dispersion == "scale":
            power = model.distribution.flat.get(model.link.name)
            indices[prior.names[a.indices[0]]] = a.prior.df + tail / power if power else math.inf
    return indices | {"Dispersion": tail}
