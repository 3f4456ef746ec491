"""The grouped target is the posterior that it claims to be, in coordinates that are nearly standard normal."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import assert_agrees, quadrature

from bayesreg import families, fit, priors
from bayesreg.options import read_options
from bayesreg.targets.grouped.kernels import KNOTS, spline

pytestmark = pytest.mark.filterwarnings("ignore:The maximum likelihood fit is on the boundary")

rng = np.random.default_rng(0)
DATA = pd.DataFrame({name: rng.integers(levels, size=700) for name, levels in dict(a=4, g=50, h=45, k=2).items()})
DATA["x"], DATA["w"] = rng.normal(size=(2, 700))
DATA["y"] = rng.normal(size=4)[DATA.a] + rng.normal(size=50)[DATA.g] + rng.normal(size=45)[DATA.h]
DATA["y"] += DATA.x * rng.normal(1, 1, 50)[DATA.g] + rng.normal(size=700)
DATA["time"], DATA["event"] = rng.exponential(np.exp(-DATA.y / 3)), rng.random(700) < 0.8
DATA["rare"] = np.where(DATA.g < 3, DATA.a, 0)

BOUNDED = dict(coeffprior={"x": priors.Uniform(lower=0, upper=5)})
CASES = {
    "few levels": ("y ~ x + (1 | a)", "normal", {}),
    "no coefficients": ("y ~ 0 + (1 | g)", "normal", {}),
    "correlated": ("y ~ x + (x + w | g) + (x | a)", "normal", {}),
    "crossed": ("y ~ x + (1 | g) + (1 | h) + (0 + x | g)", "normal", {}),
    "nested": ("y ~ x + (1 | g/k)", "normal", {}),
    "bounded": ("y ~ x + (1 | a)", "normal", BOUNDED),
    "far origin": ("y ~ I(x + 500) + (I(x + 500) | g)", "normal", {}),
    "rare events": ("rare ~ x + (1 | a) + (1 | g)", "negbin", {}),
    "gamma frailty": ("Surv(time, event) ~ x + (1 | g)", families.Cox(frailty="gamma"), {}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    formula, family, bayes = CASES[request.param]
    model = fit(formula, DATA, family=family).model
    prior = model.prior(read_options(bayes))
    target = model.target(prior)
    return model, prior, target, np.random.default_rng(1).normal(size=(1, target.dim))


def test_gradient(case):
    *_, target, z = case
    steps = 1e-4 * np.eye(target.dim)
    differences = (target.log_density(z + steps)[0] - target.log_density(z - steps)[0]) / 2e-4
    np.testing.assert_allclose(target.evaluate(z)[2][0], differences, atol=1e-3)


def test_density_is_the_posterior_times_the_jacobian(case):
    model, prior, target, z = case
    (x,), (jacobian,) = target.parameters(z)
    expected = model.loglike(x) + prior.log_density(x[None, : len(prior.parameters)])[0]
    for factor in model.random.factors:
        b, root = factor.of(x), factor.root(x)
        if factor.gamma:
            expected += np.sum(stats.gamma.logpdf(np.exp(b), root[0, 0] ** -2, scale=root[0, 0] ** 2) + b)
        else:
            expected += stats.norm.logpdf(np.linalg.solve(root, b.T)).sum() - len(b) * np.linalg.slogdet(root)[1]
    assert target.log_density(z)[0][0] - jacobian == pytest.approx(expected, abs=1e-6)
    steps = 1e-3 * np.eye(target.dim)
    slopes = (target.parameters(z + steps)[0] - target.parameters(z - steps)[0]) / 2e-3
    assert jacobian + target.log_volume == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-3)


def test_locate_undoes_parameters(case):
    *_, target, z = case
    np.testing.assert_allclose(target.locate(target.parameters(z)[0][0]), z[0], atol=1e-5)


@pytest.mark.parametrize("case", [name for name in CASES if name != "rare events"], indirect=True)
def test_coordinates_are_near_standard_normal(case):
    """Unscaled, the hundred or so coordinates would make these log weights vary by tens."""
    target = case[2]
    z = np.random.default_rng(2).normal(size=(200, target.dim))
    assert np.std(target.log_density(z)[0] + (z**2).sum(axis=1) / 2) < 2.5


@settings(deadline=None, derandomize=True, max_examples=50)
@given(st.lists(st.floats(0.01, 5), min_size=len(KNOTS), max_size=len(KNOTS)), st.floats(-9, 9))
def test_the_spline_rises_smoothly(steps, z):
    points = np.cumsum(steps)
    (below, *_), (_, slope, _), (above, *_) = (spline(points, z + h) for h in (-1e-6, 0, 1e-6))
    assert slope > 0 and (above - below) / 2e-6 == pytest.approx(slope, rel=1e-3)


def test_a_large_dispersion_can_explain_a_conflict_away():
    """The SD's prior is too light-tailed to take up the conflict, so the second mode is the dispersion's."""
    y = np.array([[59.3, 59.2], [59.1, 59.4], [59.2, 59.1], [58.6, 58.7]])
    bayes = dict(seed=1, coeffprior=priors.Normal(sd=6.6), groupprior=priors.HalfNormal(sd=1))
    result = fit("y ~ 1 + (1 | g)", dict(y=y.ravel(), g=np.repeat(range(4), 2)), bayes=bayes)

    def log_density(u, t):
        variance = np.exp(2 * t) + np.exp(u) / 2
        within = -2 * u - y.var(axis=1).sum() / np.exp(u)
        between = -1.5 * np.log(variance) - 2 * y.mean(axis=1).var() / variance
        return within + between + stats.norm.logpdf(y.mean(), 0, np.sqrt(variance / 4 + 6.6**2)) + t - np.exp(2 * t) / 2

    assert 0.05 < result.prob("Intercept > 50") < 0.95
    exact = quadrature(log_density, np.linspace(-9, 16, 500), np.linspace(-12, 3, 300))
    assert_agrees(np.log(result.outpost["Dispersion"]), *exact[0])
