"""Default priors of generalised linear models, and the conditions under which their posteriors exist."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.glm.distributions import Form
from bayesreg.likelihoods.glm.rows import PooledRows
from bayesreg.model import existence, heavy_tails, separation
from bayesreg.model.likelihood import FixedFit, Likelihood, PriorReaders
from bayesreg.model.weak_priors import with_weak_prior
from bayesreg.options import DISPERSION_PRIORS
from bayesreg.priors import Exponential, Gamma, HalfNormal, Improper, InverseGamma, Normal, StudentT
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.distributions import Power
from bayesreg.priors.joint import Assignment, JointPrior, positive_prior
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.targets.columns import invert_upper
from bayesreg.thresholds import LEVEL_TAIL, NEGLIGIBLE_MASS, WEAK_SD

EXTRA_DISPERSION = Gamma(shape=0.5, rate=0.1)
"""The default for a dispersion that has no units and may be 0: half-normal on its root, with an SD of 2.2."""
_LABELS = {1.0: "", 0.5: "on the root of Dispersion", -1.0: "on the precision, 1/Dispersion"}
_CONSTANT_WEIGHTS = {("normal", "identity"), ("gamma", "log"), ("igaussian", "inverse")}
_SLOW_JEFFREYS = 100
"""With more coefficients than this, the determinant in Jeffreys' prior makes a fit take minutes."""


def dispersion_readers(indices: Sequence[int], form: Form) -> PriorReaders:
    """Each name gives one prior to all these dispersions."""
    powers = (
        DISPERSION_PRIORS | {"Dispersion": 1.0} | ({"Scale": form.scale_power} if form.dispersion == "scale" else {})
    )
    return {name: partial(dispersion_priors, indices, name, power) for name, power in powers.items()}


def dispersion_priors(indices: Sequence[int], name: str, power: float, given: object) -> list[Assignment]:
    assignments = [positive_prior(j, given, name, power, _LABELS[power]) for j in indices]
    if assignments[0].prior.on is not None:
        raise ModelError("on= is for groupprior. Choose among dispersionprior, scaleprior and precisionprior.")
    return assignments


def refuse_scaleprior_for_precision(given: object, phi: float) -> None:
    """The gamma family's printed Scale is 1 / phi, as in SAS, while `scaleprior` is always on the root of phi."""
    prior = positive_prior(0, given, "scaleprior").prior
    if not prior.proper or min(prior.tails) < LEVEL_TAIL:
        return
    low, middle, high = np.quantile(np.abs(prior.sample(2000, 0)), [0.025, 0.5, 0.975])
    root, scale = math.sqrt(phi), 1 / phi
    if not low < root < high and abs(math.log(scale / middle)) < abs(math.log(root / middle)) / 2:
        raise ModelError(
            f"scaleprior is on the root of the dispersion, estimated at {root:.3g}, but {prior!r} suits the printed "
            f"Scale of {scale:.3g}, which is 1/Dispersion. Give it as prior={{'Scale': ...}} or as precisionprior."
        )


def default_dispersion(index: int, rows: PooledRows, fit: FixedFit) -> Assignment:
    if rows.form.dispersion == "scale":
        return Assignment((index,), Improper(), stated=False)
    unit = max(rows.mean_weight, float(fit.ml.x[-1]) / 2.5 if fit.ml.converged else 0.0)
    return Assignment.weak_default((index,), replace(EXTRA_DISPERSION, rate=EXTRA_DISPERSION.rate / unit))


def with_coefficient_defaults(
    glm: Likelihood,
    rows: PooledRows,
    typical: float,
    prior: JointPrior,
    chosen: CoefficientPriors,
    fit: FixedFit,
    notes: Notes,
) -> JointPrior:
    """`typical` is the predictor at the overall mean."""
    form, link, default = rows.form, rows.link.name, chosen.unstated
    what = f"family='{form.name}' with the {link} link"
    if chosen.jeffreys:
        if link not in form.jeffreys:
            raise ModelError(f"Jeffreys' prior is not known to give a posterior for {what}. Use the default prior.")
        return _with_jeffreys(rows, prior, chosen.jeffreys.conditional)
    if link not in form.flat:
        if (refused := prior.improper[: fit.p] & ~default).any():
            raise ModelError(
                f"A uniform prior is not known to give a posterior for {what}. Give "
                f"{listing(np.array(fit.fixed.names)[refused])} a proper prior, or leave it to the default."
            )
        return with_weak_prior(prior, fit, default, typical, WEAK_SD * max(glm.unit, _effect_size(fit, typical)))
    if not (names := separation.unbounded(glm, fit, prior)):
        return prior
    cause = f"There is no posterior under a uniform prior for {listing(names)}: {glm.separation}."
    if not (default.all() and link in form.jeffreys):
        notes.add(f"{cause} A weak normal prior is used where none was given.")
        return with_weak_prior(prior, fit, default, typical, WEAK_SD, step=2 * WEAK_SD)
    if fit.grouped:  # Jeffreys' prior belongs to the model without effects.
        notes.add(f"{cause} A weak normal prior is used for the coefficients.")
        return with_weak_prior(prior, fit, default, typical, WEAK_SD * glm.unit)
    if fit.p > limits.DEFAULT_JEFFREYS:
        raise ModelError(
            f"{cause} With over {limits.DEFAULT_JEFFREYS} coefficients Jeffreys' prior is too slow to be the default. "
            "Write a factor with many levels as (1 | id), or give a prior such as coeffprior=priors.Normal(sd=2.5) or "
            "'jeffreys'."
        )
    slow = " With this many it may take minutes; a normal prior or (1 | id) is far quicker."
    notes.add(f"{cause} Jeffreys' prior is used for the coefficients.{slow if fit.p > _SLOW_JEFFREYS else ''}")
    return _with_jeffreys(rows, replace(prior, title="Jeffreys' Prior"), conditional=False)


def _effect_size(fit: FixedFit, typical: float) -> float:
    """The root mean square of the effects on the predictor: at the maximum, unless that is too ill-determined."""
    ml, p, root, centre = fit.ml, fit.p, fit.fixed.columns.root, fit.fixed.no_effects(typical)
    effects, rough = (float(np.linalg.norm(root @ (x[:p] - centre))) for x in (ml.x, fit.starts[0]))
    return effects if not ml.infinite and np.trace(root @ ml.covariance[:p, :p] @ root.T) < effects**2 else rough


def _with_jeffreys(rows: PooledRows, prior: JointPrior, conditional: bool) -> JointPrior:
    """Where the weights do not depend on the coefficients, Jeffreys' prior is flat."""
    p = prior.coefficients
    prior = replace(prior, jeffreys=(rows.form.name, rows.link.name) not in _CONSTANT_WEIGHTS, named_jeffreys=True)
    if conditional and rows.form.dispersion == "extra":
        raise ModelError("The conditional Jeffreys prior needs a dispersion that multiplies the variance.")
    if conditional and len(prior.parameters) > p:
        return replace(prior, assignments=(*prior.assignments, Assignment((p,), Power(-p / 2))))
    return prior


def _dispersion_tails(rows: PooledRows, prior: JointPrior, fit: FixedFit) -> tuple[float, float]:
    """The rates at which the posterior of log phi falls as phi goes to 0, if the fit is perfect, and to infinity."""
    p, n = fit.p, rows.freq.sum()
    tails = np.sum([a.tails for a in prior.assignments if a.indices == (p,)], axis=0)
    conditional = sum(len(a.indices) for a in prior.assignments if a.by >= 0)
    freedom = n - p + max(conditional, len(fit.fixed.collinear))
    return tails[0] - freedom / 2, tails[1] + n * rows.form.decay - _growth(rows, prior).sum()


def _growth(rows: PooledRows, prior: JointPrior) -> Floats:
    """For each coefficient, the power of phi that the prior mass within its likelihood grows as."""
    return np.where(prior.improper[: prior.coefficients], rows.form.flat.get(rows.link.name, 0.0), 0.0)


def check_scale(glm: Likelihood, rows: PooledRows, prior: JointPrior, fit: FixedFit) -> None:
    near_zero, far_out = _dispersion_tails(rows, prior, fit)
    remedy = "Give the dispersion a proper prior, such as dispersionprior=priors.InverseGamma(shape=2, scale=1)."
    if far_out <= 0:
        raise ModelError(
            f"Too few rows: {rows.freq.sum():,.0f} observations give no posterior for {fit.p} coefficients and the "
            f"dispersion under these priors. Drop terms, or use proper priors. {remedy}"
        )
    perfect = fit.ml.perfect and not any(_adds_residual(a, fit, glm.unit) for a in prior.assignments if a.by >= 0)
    if near_zero <= 0 and (perfect or _perfect_in_the_limit(rows, fit, glm.unit)):
        raise ModelError(
            f"The terms {listing(fit.fixed.terms)} fit {glm.design.left.text} perfectly, so this prior cannot keep the "
            "dispersion from 0, and gives no usable posterior. Is the response among the terms, or constant, or are "
            f"there as many columns as rows? {remedy}"
        )
    if (
        perfect
        and fit.fixed.collinear
        and not any(_keeps_from_zero(a) for a in prior.assignments if fit.p in a.indices)
    ):
        raise ModelError(
            f"The columns can match {glm.design.left.text} in every row, so the joint density has a spike at a "
            "dispersion of 0, where samplers stick. Its prior must be an inverse gamma, or have a lower bound. "
            + remedy
        )


def _keeps_from_zero(assignment: Assignment) -> bool:
    """Whether a dispersion's prior falls towards 0 at least as fast as exp(-c / phi)."""
    kind = InverseGamma if assignment.power > 0 else Gamma | Exponential | HalfNormal
    return assignment.bounds[0] > 0 or all(isinstance(part, kind) for part in assignment.prior.parts)


def _perfect_in_the_limit(rows: PooledRows, fit: FixedFit, unit: float) -> bool:
    """Whether a normal response is matched as predictors go to infinity, as a group of zeros is under the log link."""
    if rows.form.response != "real" or rows.link.name == "identity" or (exact := rows.exact_predictors()) is None:
        return False
    columns = fit.fixed.columns
    eta, matrix = exact - columns.offset, columns.matrix @ invert_upper(columns.root)
    if not (far := np.isinf(eta)).any() or np.isnan(eta).any():
        return False
    residual = eta[~far] - matrix[~far] @ np.linalg.lstsq(matrix[~far], eta[~far])[0]
    if np.abs(residual).max(initial=0) > 1e-12 * np.abs(eta[~far]).max(initial=unit):
        return False
    directions = existence.recession_directions(matrix[far] * np.sign(eta[far])[:, None], matrix[~far])
    return bool((np.linalg.norm(matrix[far] @ directions, axis=1) > 1e-6 * np.linalg.norm(directions)).all())


def _adds_residual(conditional: Assignment, fit: FixedFit, unit: float) -> bool:
    """A conditional prior acts as further observations, which a perfect fit does not match unless it is their mean."""
    indices = list(conditional.indices)
    rounding = 1e-10 * unit / np.linalg.norm(fit.fixed.columns.root[:, indices], axis=0)
    means = [part.mean for _, part in conditional.components if isinstance(part, Normal | Gaussian)]
    return all((np.abs(mean - fit.ml.x[indices]) > rounding).any() for mean in means)


def check_extra(rows: PooledRows, prior: JointPrior, fit: FixedFit) -> None:
    assignment, ml = prior.of(fit.p), fit.ml
    assert assignment is not None
    near_zero, far_out = assignment.tails
    remedy = "Leave it to the default, or give one such as dispersionprior=priors.Exponential(rate=0.5)."
    if not assignment.prior.proper:
        raise ModelError(f"An improper prior is not known to give a posterior for this dispersion. {remedy}")
    if near_zero < LEVEL_TAIL and not ml.infinite:
        # The likelihood levels off at phi = 0, where such a prior has nearly all its mass, spread over e^-1000s.
        at_zero = rows.kernel.evaluate(fit.fixed.eta(ml.x[:-1]), np.array([1e-12 * rows.mean_weight]))[0]
        if at_zero - ml.loglike - math.log(near_zero) > math.log(NEGLIGIBLE_MASS):
            raise ModelError(
                f"{assignment.prior!r} puts nearly all its mass on dispersions too small to tell from 0, "
                f"which these data do not rule out, so it would decide the answer. {remedy}"
            )
    if _extra_tail(rows, prior, far_out) <= 0:
        raise ModelError(f"Too few positive counts to give a posterior under this prior for the dispersion. {remedy}")


def _extra_tail(rows: PooledRows, prior: JointPrior, prior_tail: float) -> float:
    """As phi grows, each count that is not at an end of its range has a likelihood of about 1 / phi."""
    observed, binomial = rows.observed, rows.form.response == "binomial"
    inside = (observed.y > 0) & (observed.y < observed.trials if binomial else True)
    spreading = 0 if binomial or rows.link.name != "log" else prior.improper[: prior.coefficients].sum()
    return float(prior_tail + rows.freq @ inside - spreading)


def tail_indices(rows: PooledRows, prior: JointPrior, fit: FixedFit) -> dict[str, float]:
    """For each parameter with polynomial tails, the order from which its moments are infinite."""
    indices = _through_dispersion(rows, prior, fit) if len(prior.parameters) > fit.p else {}
    if (side := rows.form.plateau.get(rows.link.name)) is not None:
        among = ~np.isin(fit.fixed.names, fit.fixed.collinear)
        orders = heavy_tails.orders(prior, among, lambda free: _plateau_cone(fit.fixed.columns.matrix, side, free), 2)
        indices |= {name: order for name, order in zip(fit.fixed.names, orders) if order < math.inf}
    return indices


def _plateau_cone(matrix: Floats, side: float, free: Bools) -> tuple[Bools, int]:
    if not side:
        return free, int(free.sum())
    directions = existence.recession_directions(side * matrix[:, free], np.zeros((0, free.sum())))
    moving = free.copy()
    moving[free] = directions.any(axis=1)
    return moving, directions.shape[1]


def _through_dispersion(rows: PooledRows, prior: JointPrior, fit: FixedFit) -> dict[str, float]:
    form, own = rows.form, prior.of(fit.p)
    assert own is not None
    if form.dispersion == "extra":
        tail = _extra_tail(rows, prior, own.tails[1])
        growth = np.where(prior.improper[: fit.p] & (form.response == "count"), 1.0, 0.0)
    else:
        tail, growth = _dispersion_tails(rows, prior, fit)[1], _growth(rows, prior)
    indices = {name: tail / power for name, power in zip(fit.fixed.names, growth) if power}
    for a in prior.assignments:
        if a.by >= 0:
            indices |= {prior.names[j]: 2 * tail for j in a.indices}
        elif isinstance(a.prior, StudentT) and a.indices[0] < fit.p and form.dispersion == "scale":
            power = form.flat.get(rows.link.name)
            indices[prior.names[a.indices[0]]] = a.prior.df + tail / power if power else math.inf
    return indices | {"Dispersion": tail}
