"""Posteriors that mislead a search for modes, against exact answers: either the draws agree or the verdict says no."""

import itertools

import numpy as np
import pytest
from scipy import special, stats
from support import assert_agrees, errors_off, quadrature

from bayesreg import ModelWarning, families, fit, mcmc, priors

SEED, FLAT = dict(seed=1), priors.Uniform()


def clusters(count, seed):
    return np.random.default_rng(seed).normal(10 * np.repeat(np.arange(count), 40))


def best_grouping(y, count, k):
    """The highest log likelihood that EM reaches from any way of sharing the clusters among k components."""
    ways = [way for way in itertools.product(range(k), repeat=count) if list(dict.fromkeys(way)) == list(range(k))]
    member = np.repeat(ways, 40, axis=1)[:, None] == np.arange(k)[:, None]
    for _ in range(30):
        size = member.sum(axis=2, keepdims=True)
        mean = (member * y).sum(axis=2, keepdims=True) / size
        variance = (member * (y - mean) ** 2).sum(axis=2, keepdims=True) / size
        joint = np.log(size / len(y) / np.sqrt(2 * np.pi * variance)) - (y - mean) ** 2 / (2 * variance)
        rows = special.logsumexp(joint, axis=1, keepdims=True)
        best = np.argsort(-rows.sum(axis=(1, 2)))[:30]
        member = np.exp(joint - rows)[best]
    return rows[best[0]].sum()


@pytest.mark.parametrize(("count", "k", "seed"), [(5, 3, 13), (5, 3, 1), (5, 2, 2), (6, 4, 3), (8, 3, 4)])
def test_a_mixture_of_too_few_components_reaches_its_highest_maximum(count, k, seed):
    y = clusters(count, seed)
    model = fit("y ~ 1", {"y": y}, family=families.Mixture("normal", k=k)).model
    assert model.ml.loglike == pytest.approx(best_grouping(y, count, k), abs=0.01)


def test_mirrored_modes_of_a_mixture_get_equal_shares():
    half = np.random.default_rng(0).normal(np.repeat([20, 10, 0], [40, 40, 20]), np.repeat([1.2, 0.8, 1], [40, 40, 20]))
    result = fit("y ~ 1", {"y": np.append(half, -half)}, family=families.Mixture("normal", k=3), bayes=SEED)
    side = np.sign(result.outpost["Intercept_2"].round(-1))
    assert side.abs().mean() > 0.5
    assert errors_off(side, 0) < 4.5


def waves(seed):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 200, (2, 40)), rng.uniform(1, 9, 2), rng.normal(0, 0.5, 40)


@pytest.mark.parametrize("loss", [np.square, np.abs])
@pytest.mark.parametrize("seed", [0, 1])
def test_one_frequency(seed, loss):
    (t, _), (frequency, _), noise = waves(seed)

    def loglike(f):
        return -2 * loss(np.sin(frequency * t) + noise - np.sin(np.multiply.outer(f, t))).sum(axis=-1)

    result = mcmc(loglike, {"f": priors.Uniform(0, 10)}, SEED, vectorized=True)
    assert result.converged
    assert_agrees(result.outpost.f, *quadrature(loglike, np.linspace(0, 10, 50_001))[0])


def test_two_frequencies():
    (t, s), truth, noise = waves(2)

    def signal(f, g):
        return np.sin(np.multiply.outer(f, t)) + np.sin(np.multiply.outer(g, s))

    def loglike(f, g):
        return -2 * np.sum((signal(*truth) + noise - signal(f, g)) ** 2, axis=-1)

    result = mcmc(loglike, dict.fromkeys("fg", priors.Uniform(0, 10)), SEED, vectorized=True)
    for name, moments in zip("fg", quadrature(loglike, *(truth[:, None] + np.linspace(-0.01, 0.01, 101)))):
        assert_agrees(result.outpost[name], *moments)


def test_a_mode_too_narrow_to_find_is_not_passed_over_in_silence():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 200, (3, 20))
    y = np.sin([2.0, 5.0, 7.0] @ t)
    bounded = {"f": [priors.Uniform(0, 10)] * 3}
    with pytest.warns(ModelWarning, match="NOT CONVERGED.*many modes"):
        mcmc(lambda f: -8 * np.sum((y - np.sin(f @ t)) ** 2, axis=-1), bounded, dict(seed=1, nmc=500), vectorized=True)


EFFECTS, ERRORS = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])


def centred(se):
    def loglike(mu, tau, theta):
        between = (theta - mu[:, None]) / tau[:, None]
        return -0.5 * np.sum(((EFFECTS - theta) / se) ** 2 + between**2, axis=1) - 8 * np.log(tau)

    return loglike


@pytest.mark.parametrize("precision", [5, 2, 1])
def test_a_centred_hierarchy(precision):
    se, scale = ERRORS / precision, priors.HalfCauchy(scale=5)
    given = {"mu": priors.Normal(sd=5), "tau": scale, "theta": [FLAT] * 8}
    result = mcmc(centred(se), given, SEED, vectorized=True)

    def marginal(log_tau, mu):
        tau = np.exp(log_tau)
        rows = stats.norm.logpdf(EFFECTS, mu[..., None], np.hypot(se, tau[..., None]))
        return rows.sum(axis=-1) + stats.norm.logpdf(mu, 0, 5) + np.log(scale.pdf(tau)) + log_tau

    log_tau, mu = quadrature(marginal, np.linspace(-14, 6, 400), np.linspace(-25, 30, 200))
    assert result.converged
    assert_agrees(np.log(result.outpost.tau), *log_tau)
    assert_agrees(result.outpost.mu, *mu)


def test_a_funnel_with_infinite_mass_in_its_neck():
    given = {"mu": priors.Normal(sd=5), "tau": priors.Improper(), "theta": [FLAT] * 8}
    with pytest.warns(ModelWarning, match="NOT CONVERGED.*(funnel|improper)"):
        mcmc(centred(ERRORS), given, dict(seed=1, nmc=200, nbi=0), vectorized=True)


@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
def test_the_far_tail_of_an_sd_with_two_events():
    """Of 30 groups of five, two have an event. The intercept's prior is flat."""
    data = {"events": [1, 1] + [0] * 28, "n": [5] * 30, "g": range(30)}
    bayes = dict(seed=1, groupprior=priors.HalfCauchy(scale=2.5), coeffprior=FLAT, nmc=30_000)
    draws = fit("events/n ~ 1 + (1 | g)", data, family="binomial", bayes=bayes).outpost["sd(g)"]

    eta = np.linspace(-25, 25, 251)
    one_event = special.expit(eta) * special.expit(-eta) ** 4 * 0.2
    fall_of_none = 5 * special.expit(eta) * special.expit(-eta) ** 5 * 0.2
    sds, mass = np.exp(np.arange(-1.95, 9, 0.1)), []
    for sd in sds:
        z = (eta - np.linspace(-14 - 8 * sd, 4 + 2 * sd, 200)[:, None]) / sd
        likelihood = (stats.norm.pdf(z) @ one_event / sd) ** 2 * (special.ndtr(z) @ fall_of_none) ** 28
        mass.append(likelihood.sum() * (18 + 10 * sd) * sd / (1 + (sd / 2.5) ** 2))
    total = sum(mass) + mass[0] / np.expm1(0.1)  # Below the grid the density of the SD is flat.
    for edge in np.exp([1.0, 2.0, 3.0]):
        assert errors_off(draws > edge, np.sum(mass, where=sds > edge) / total) < 4.5
