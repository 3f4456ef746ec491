"""Warn when a prior that is meant to be vague decides the answer, as it can in the data's units."""

import numpy as np

from bayesreg.errors import Notes, listing
from bayesreg.model.estimates import MLFit
from bayesreg.model.likelihood import FixedFit
from bayesreg.priors import Gamma, Improper, InverseGamma, Normal, Uniform
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime.arrays import Bools

_SHIFT = 0.25
"""In standard errors."""
_WIDE_SD, _WIDE_BOUND, _TINY = 31, 100, 0.01


def check(prior: JointPrior, fit: FixedFit, notes: Notes) -> None:
    stock = [a for a in prior.assignments if _is_stock(a, prior)]
    if not stock:
        return
    ml, names = fit.ml, np.array(prior.names)
    unlimited = {*ml.infinite, *fit.fixed.collinear, *(names[prior.coefficients :] if ml.perfect else ())}
    if alone := [name for a in stock for name in names[list(a.indices)] if name in unlimited]:
        notes.add(
            f"The prior for {listing(alone)} looks meant to be vague, but the data set no limit on one side, so its "
            "width decides the answer. Give a prior that says which values are plausible."
        )
    elif ml.converged and not ml.infinite and (moved := _moved(stock, ml)).any():
        notes.add(
            f"The prior for {listing(names[moved])} looks meant to be vague, but in these units it moves the "
            "posterior away from the data. Use the default prior, widen this one, or rescale the data."
        )


def _moved(stock: list[Assignment], ml: MLFit) -> Bools:
    """The parameters that these priors would shift, narrow or cut off, judged at the likelihood's maximum."""
    x, covariance = ml.x, ml.covariance
    sd = np.sqrt(np.diag(covariance))
    pull, moved = np.zeros(len(x)), np.zeros(len(x), bool)
    for a in stock:
        j = list(a.indices)
        scale = x[a.by] if a.by >= 0 else 1.0
        if isinstance(a.prior, Gaussian):
            pull[j] = a.prior.root.T @ a.prior.root @ x[j] / scale
        elif isinstance(a.prior, Normal):
            pull[j] = x[j] / (a.prior.sd**2 * scale)
            moved[j] = sd[j] ** 2 > _SHIFT * a.prior.sd**2 * scale
        elif isinstance(a.prior, Uniform | Improper):
            moved[j] = any(
                abs(end) >= _WIDE_BOUND and np.sign(end * a.power) * (x[j[0]] - _own(end, a)) > -2 * sd[j[0]]
                for end in a.prior.support
                if np.isfinite(end)
            )
        else:
            term = a.prior.term()[0]
            pull[j] = term.b * x[j] ** (term.c * a.power - 1)
    return np.asarray(moved | ((np.abs(covariance @ pull) > _SHIFT * sd) & (pull != 0)))


def _own(value: float, a: Assignment) -> float:
    """A value on the prior's scale, on the parameter's."""
    return float(np.sign(value) * abs(value) ** (1 / a.power))


def _is_stock(a: Assignment, prior: JointPrior) -> bool:
    given = a.prior
    if a.on_log or a.weak:
        return False
    if isinstance(given, Gaussian):
        return a.diffuse
    if isinstance(given, Normal):
        return a.indices[0] < prior.coefficients and given.mean == 0 and given.sd >= _WIDE_SD
    if isinstance(given, Uniform | Improper):
        return given.upper < np.inf and given.upper >= _WIDE_BOUND and given.lower in (0, -given.upper)
    if isinstance(given, Gamma):
        return given.shape <= _TINY and given.rate <= _TINY
    return isinstance(given, InverseGamma) and given.scale <= _TINY and (given.shape <= _TINY or given.shape == 2.001)
