"""`mcmc` and `proportion` against exact posteriors, and what they say when there is none."""

import math
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import assert_agrees, errors_off, quadrature

from bayesreg import ModelError, ModelWarning, mcmc, priors, proportion

Y = np.random.default_rng(0).normal(3, 2, 50)
SEED, FLAT = dict(seed=1), priors.Uniform()


def normal(mu, sd=2.0):
    return -len(Y) * np.log(sd) - 0.5 * np.sum((Y - mu) ** 2) / sd**2


@pytest.mark.parametrize("sampling", [None, "hmc", "rwm"])
def test_normal_mean_and_sd(sampling):
    post = mcmc(
        normal, {"mu": FLAT, "sd": priors.Improper()}, dict(seed=1, nmc=6000, nbi=100, sampling=sampling)
    ).outpost
    assert_agrees(post.mu, Y.mean(), stats.t(49, scale=stats.sem(Y)).std())
    variance = stats.invgamma(24.5, scale=24.5 * Y.var(ddof=1))
    assert_agrees(post.sd**2, variance.mean(), variance.std())
    assert post.LogLike[0] == pytest.approx(normal(post.mu[0], post.sd[0]))


def test_units_do_not_matter():
    post = mcmc(lambda mu, sd: normal((mu - 1e9) / 1e6, sd * 1e8), {"mu": FLAT, "sd": priors.Improper()}, SEED).outpost
    assert_agrees((post.mu - 1e9) / 1e6, Y.mean(), stats.t(49, scale=stats.sem(Y)).std())


def prevalence(p, sensitivity):
    positive = p * sensitivity + (1 - p) * 0.1
    return 30 * np.log(positive) + 70 * np.log1p(-positive)


@pytest.mark.filterwarnings("ignore:The data do not identify")
@pytest.mark.parametrize(
    ("function", "vectorized"), [(prevalence, False), (prevalence, True), (numba.njit(prevalence), False)]
)
def test_python_vectorized_and_numba_functions(function, vectorized):
    result = mcmc(
        function,
        {"p": priors.Beta(1, 1), "sensitivity": priors.Beta(16, 4)},
        dict(seed=1, nchain=2),
        vectorized=vectorized,
    )
    axis = np.arange(0.001, 1, 0.002)
    exact = quadrature(lambda p, s: prevalence(p, s) + stats.beta.logpdf(s, 16, 4), axis, axis)
    for name, moments in zip(["p", "sensitivity"], exact):
        assert_agrees(result.outpost[name], *moments)
    assert result.converged


PARALLEL = """
import numba, numpy as np
from bayesreg import priors
from bayesreg import mcmc

@numba.njit(parallel=True, nogil=True)
def inner(mu):
    total = 0.0
    for i in numba.prange(101):
        total -= 0.5 * (i - mu) ** 2
    return total

for function in (inner, numba.njit(lambda mu: inner(mu))):
    result = mcmc(function, {"mu": priors.Uniform()}, dict(seed=1, nchain=2, nmc=500, nbi=0))
    print(result.outpost.mu.mean())
"""


def test_a_parallel_numba_function_with_two_chains():
    settings = os.environ | {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2", "BAYESREG_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", PARALLEL], env=settings, capture_output=True, text=True, check=True)
    assert [float(mean) for mean in done.stdout.split()] == pytest.approx([50, 50], abs=0.02)


def test_vector_parameters():
    cov, seen = np.array([[2.0, 1.0], [1.0, 1.0]]), np.array([1.0, -1.0])
    given_priors = {"b": priors.Normal([0, 0], cov=cov), "rate": [priors.Gamma(shape=2, rate=1)] * 2}
    post = mcmc(lambda b, rate: -0.5 * np.sum((b - seen) ** 2) - rate @ [1, 3], given_priors, SEED).outpost
    after = np.linalg.inv(np.linalg.inv(cov) + np.eye(2))
    assert_agrees(post["b[1]"], (after @ seen)[1], math.sqrt(after[1, 1]))
    assert_agrees(post["rate[1]"], 2 / 4, math.sqrt(2) / 4)


def test_an_edge_a_kink_and_two_modes():
    edge = mcmc(lambda top: -50 * np.log(top) if top > 7 else -np.inf, {"top": priors.Improper()}, SEED)
    assert_agrees(edge.outpost.top, *(f() for f in (stats.pareto(50, scale=7).mean, stats.pareto(50, scale=7).std)))
    assert_agrees(mcmc(lambda m: -abs(m - 4), {"m": FLAT}, SEED).outpost.m, 4, math.sqrt(2))
    two = mcmc(lambda root: normal(root**2), {"root": priors.Normal(sd=5)}, SEED)
    assert errors_off(two.outpost.root > 0, 0.5) < 4.5


@pytest.mark.parametrize(
    ("function", "given_priors", "message"),
    [
        (lambda a, b: normal(a + b), {"a": FLAT, "b": FLAT}, "improper.* a, b"),
        (lambda a, b: normal(a + b), {"a": priors.Normal(), "b": priors.Normal()}, "only a combination of a, b"),
        (lambda a, b: normal(a * b), {"a": priors.Normal(sd=100), "b": priors.Normal(sd=100)}, ""),
        (lambda a: -5 * np.logaddexp(0, -a), {"a": FLAT}, "improper"),
        (lambda tau: normal(3, np.hypot(1, tau)), {"tau": priors.Improper()}, "improper"),
    ],
)
@pytest.mark.filterwarnings("ignore:The posterior lies along")
def test_no_quiet_answer_without_identification(function, given_priors, message):
    with pytest.warns(ModelWarning, match=f"NOT CONVERGED.*{message}"):
        assert not mcmc(function, given_priors, dict(seed=1, nmc=2000)).converged


@numba.njit
def raising(mu):
    if mu > 0.5:
        raise ValueError("too big")
    return -mu * mu


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda mu: normal(mu) if mu < 3.5 else np.nan, r"is NaN at mu=3\.[5-9]"),
        (lambda mu: normal(mu) + math.log(3.6 - mu), r"raised ValueError .* at mu=3\.[6-9]"),
        (raising, r"too big.* at mu=0\.[5-9]"),
        (lambda mu: {}["key"], "raised KeyError .* at mu=0"),
        (lambda mu: Y - mu, "Sum over the observations"),
        (lambda mu: -np.inf, "-inf at mu=0"),
        (lambda mu: np.random.default_rng().normal(), "random"),
        (lambda mean: 0.0, "keywords"),
    ],
)
def test_failures_are_reported(function, message):
    with pytest.raises(ModelError, match=message):
        mcmc(function, {"mu": FLAT}, SEED)


def test_a_vectorized_function_must_keep_draws_apart():
    with pytest.raises(ModelError, match="mixes up the draws"):
        mcmc(lambda mu: -((mu - mu.mean()) ** 2), {"mu": priors.Normal(1, sd=1)}, SEED, vectorized=True)


def test_an_interruption_gets_through_the_kernel():
    calls = iter(range(10**9))

    def loglike(mu):
        if next(calls) == 5000:
            raise KeyboardInterrupt
        return -mu * mu

    with pytest.raises(KeyboardInterrupt):
        mcmc(loglike, {"mu": FLAT}, dict(seed=1, sampling="rwm"))


def test_a_clone_raises_the_likelihood_to_a_power():
    model = mcmc(normal, {"mu": FLAT}, dict(seed=1, nmc=2000)).model
    assert model.cloned(4).loglike(np.array([1.0])) == pytest.approx(4 * normal(1.0))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 40), st.integers(0, 40), st.floats(0.5, 20), st.floats(0.5, 20))
def test_beta_update(events, others, a, b):
    result = proportion(events, events + others, priors.Beta(a, b), dict(seed=1, nmc=5000))
    exact = stats.beta(a + events, b + others)
    row = result.tables["ExactPosterior"].loc["p"]
    np.testing.assert_allclose(row, [exact.mean(), exact.std(), *exact.ppf([0.5, 0.025, 0.975])], rtol=1e-9)
    assert_agrees(result.outpost.p, exact.mean(), exact.std())


def test_mixture_of_betas_against_quadrature():
    prior = priors.Mixture([priors.Beta(30, 10), priors.Beta(1, 1)], weights=[0.8, 0.2])
    ((mean, sd),) = quadrature(lambda p: np.log(prior.pdf(p)) + stats.binom.logpmf(9, 20, p), np.arange(5e-5, 1, 1e-4))
    result = proportion(9, 20, prior, SEED)
    np.testing.assert_allclose(result.tables["ExactPosterior"].loc["p", ["Mean", "StdDev"]], [mean, sd], rtol=1e-6)
    assert errors_off(result.outpost.p < result.tables["ExactPosterior"].Lower["p"], 0.025) < 4.5


def test_discrete_update_and_its_plot():
    result = proportion(1, 2, priors.Discrete([0.5, 0.0, 0.25], [1, 1, 2]), SEED)
    np.testing.assert_allclose(result.tables["Posterior"].Posterior, [0, 0.6, 0.4])
    assert errors_off(result.outpost.p == 0.25, 0.6) < 4.5
    assert [bar.get_height() for bar in result.plot("update").axes[0].patches[-3:]] == pytest.approx([0, 0.6, 0.4])
    assert len(result.extend(10).outpost) == 10010


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((14, 2), "more events"),
        ((1.5, 2), "whole number"),
        ((1, 2, priors.Normal(sd=1)), "no exact update"),
        ((1, 2, priors.Discrete([10, 20])), "between 0 and 1"),
        ((1, 2, priors.Discrete([0, 1])), "impossible"),
        ((1, 2, "jeffreys", dict(sampling="hmc")), "exact"),
    ],
)
def test_proportion_refusals(arguments, message):
    with pytest.raises(ModelError, match=message):
        proportion(*arguments)
