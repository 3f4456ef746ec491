"""The priors of a finite mixture. They are proper, and hold for components in order of their means."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesreg.errors import ModelError
from bayesreg.likelihoods.glm import priors as glm_priors
from bayesreg.likelihoods.mixtures.kernel import Layout
from bayesreg.likelihoods.mixtures.maxima import Components
from bayesreg.model.likelihood import PriorReaders
from bayesreg.priors import Beta, Gamma, InverseGamma, Normal
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.mixture import ConjugatePriors
from bayesreg.targets.modes import inside_bounds


def concentrations(given: Any, k: int) -> Floats:
    """The Dirichlet prior's parameters, from `weightprior`."""
    if isinstance(given, Beta) and k == 2 and given.support == (0, 1):
        return np.array([given.a, given.b], float)
    try:
        values = np.broadcast_to(np.asarray(given, float), k)
    except TypeError, ValueError:
        values = np.zeros(k)
    if not (np.isfinite(values) & (values >= 0.1)).all():
        raise ModelError(
            f"weightprior takes the parameters of a Dirichlet prior, each at least 0.1: one number, or {k} of them"
            f"{', or a Beta prior for Weight_1' * (k == 2)}. It was given {given!r}."
        )
    return values


def readers(model: Components, freq: Floats, response: str) -> PriorReaders:
    layout = model.layout

    def weights(given: object) -> list[Assignment]:
        return _sticks(layout, concentrations(given, layout.k))

    def one_weight(number: int, given: object) -> list[Assignment]:
        if not (isinstance(given, Beta) and layout.k == 2):
            raise ModelError("The weights sum to 1. Give them one Dirichlet prior, as in prior={'Weight': [2, 2, 2]}.")
        return weights(given if number == 1 else replace(given, a=given.b, b=given.a))

    def dispersions(read: Callable[[object], Iterable[Assignment]], given: object) -> list[Assignment]:
        assignments = list(read(given))
        _check_spikes(model, assignments[0], freq, response)
        return assignments

    found: PriorReaders = {"weightprior": weights, "Weight": weights}
    found |= {f"Weight_{j}": partial(one_weight, j) for j in range(1, layout.k + 1)}
    if places := range(layout.k * layout.p, layout.first_stick):
        own = glm_priors.dispersion_readers(places, model.distribution.form)
        for j, parameter in zip(places, model.distribution.parameters):
            own[parameter.name] = partial(glm_priors.dispersion_priors, [j], parameter.name, 1.0)
        found |= {name: partial(dispersions, read) for name, read in own.items()}
    return found


def _sticks(layout: Layout, alpha: Floats, stated: bool = True) -> list[Assignment]:
    """A Dirichlet prior is a beta prior on each stick."""
    betas = (Beta(float(alpha[j]), float(alpha[j + 1 :].sum())) for j in range(layout.k - 1))
    return [Assignment((j,), beta, stated=stated) for j, beta in enumerate(betas, layout.first_stick)]


def default(model: Components, index: int) -> Assignment:
    layout = model.layout
    if index < layout.first_stick:
        return Assignment.weak_default((index,), InverseGamma(shape=1.0, scale=0.2 * model.narrow_variance))
    return _sticks(layout, np.ones(layout.k), stated=False)[index - layout.first_stick]


def _check_spikes(model: Components, assignment: Assignment, freq: Floats, response: str) -> None:
    """On m tied values the likelihood, with the mean integrated out, grows as phi ** ((1 - m) / 2)."""
    ties = np.sort(np.bincount(np.unique(model.observed.y, return_inverse=True)[1], freq))[::-1]
    growth = ties[0] - 1
    if model.layout.dispersions == 1:
        growth = freq.sum() - len(ties) if len(ties) <= model.layout.k else 0
    if assignment.prior.proper and growth and assignment.tails[0] <= growth / 2:
        raise ModelError(
            f"{assignment.prior!r} gives no posterior: a component can shrink onto {ties[0]:,.0f} tied values of "
            f"{response}. Use an inverse gamma prior for the dispersion, or one with a lower bound."
        )


def dirichlet(layout: Layout, prior: JointPrior) -> Floats:
    sticks: list[Any] = [a.prior for a in prior.assignments if a.indices[0] >= layout.first_stick]
    return np.array([*(stick.a for stick in sticks), sticks[-1].b])


def _dispersions_differ(layout: Layout, prior: JointPrior) -> bool:
    own = [a for a in prior.assignments if prior.coefficients <= a.indices[0] < layout.first_stick]
    return len({(repr(a.prior), a.power) for a in own}) > 1


def exchangeable(model: Components, prior: JointPrior) -> bool:
    """Whether every component has the same prior, as a few relabelled draws from it show."""
    layout = model.layout
    if np.ptp(dirichlet(layout, prior)) > 0 or _dispersions_differ(layout, prior):
        return False
    x = np.tile(inside_bounds(model.starts()[0], prior.bounds), (4, 1))
    x[:, : prior.coefficients] = _draw_coefficients(prior, 4)
    rolled = x.copy()
    rolled[:, : prior.coefficients] = np.roll(x[:, : prior.coefficients], layout.p, axis=1)
    bounds = prior.bounds[:, : prior.coefficients]
    same = np.allclose(prior.log_density(x), prior.log_density(rolled), rtol=1e-7, atol=1e-6)
    return bool(same and (bounds == np.roll(bounds, layout.p, axis=1)).all())


def _draw_coefficients(prior: JointPrior, n: int) -> Floats:
    rng, draws = np.random.default_rng(0), np.empty((n, prior.coefficients))
    for assignment in prior.assignments:
        if assignment.indices[0] < prior.coefficients:
            draws[:, assignment.indices] = assignment.prior.sample(n, rng).reshape(n, -1)
    return draws


def in_order(model: Components, prior: JointPrior) -> JointPrior:
    """The prior, scaled to integrate to 1 over the components that are in order."""
    k, share = model.layout.k, 1 / math.factorial(model.layout.k)
    if not exchangeable(model, prior):
        if model.order != "mean":
            raise ModelError("Priors that differ among the components need order='mean'.")
        levels = _draw_coefficients(prior, 100_000).reshape(-1, k, model.layout.p) @ model.average_row
        share = float((np.diff(levels, axis=1) > 0).all(axis=1).mean())
        if share < min(0.01, 0.1 / math.factorial(k)) or not share:
            raise ModelError(
                "Components are numbered from the lowest mean to the highest, but the priors put them in another "
                "order. Renumber the priors."
            )
    last = replace(prior.assignments[-1], log_weight=-math.log(share))
    return replace(prior, assignments=(*prior.assignments[:-1], last))


def conjugate_priors(model: Components, prior: JointPrior) -> ConjugatePriors:
    """Conjugate priors that are like these, and are these where they are conjugate."""
    (k, p, dispersions), size = model.layout, prior.coefficients
    mean, root, exact = np.zeros(size), np.zeros((size, size)), True
    shape, scale = 1.0, 1.0
    for a in prior.assignments:
        j = list(a.indices)
        if j[0] >= size:
            if dispersions and j[0] == size:
                shape, scale, conjugate = _inverse_gamma(a)
                exact &= conjugate and not _dispersions_differ(model.layout, prior)
        elif isinstance(a.prior, Gaussian):
            mean[j], root[np.ix_(j, j)] = a.prior.mean, a.prior.root
            exact &= j[0] // p == j[-1] // p and j == sorted(j)
        elif isinstance(a.prior, Normal) and np.isinf(a.bounds).all():
            mean[j], root[j, j] = a.prior.mean, 1 / a.prior.sd
        else:
            low, middle, high = np.quantile(a.prior.sample(2000, 0), [0.05, 0.5, 0.95], axis=0)
            mean[j], root[j, j], exact = middle, 3 / (high - low), False
    factor = model.one.columns.root
    blocks = [np.linalg.solve(factor.T, root[:, j * p : (j + 1) * p].T) for j in range(k)]
    precision = np.array([block @ block.T for block in blocks], order="C")
    return ConjugatePriors(
        mean.reshape(k, p) @ factor.T, precision, shape, scale, np.array(dirichlet(model.layout, prior)), exact
    )


def _inverse_gamma(assignment: Assignment) -> tuple[float, float, bool]:
    given = assignment.prior
    if isinstance(given, InverseGamma) and assignment.power == 1:
        return float(given.shape), float(given.scale), True
    if isinstance(given, Gamma) and assignment.power == -1:
        return float(given.shape), float(given.rate), True
    with np.errstate(all="ignore"):
        return 0.5, float(np.quantile(np.abs(given.sample(2000, 0)) ** (1 / assignment.power), 0.02)), False
