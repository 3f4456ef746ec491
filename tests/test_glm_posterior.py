"""Posteriors of every family and link against quadrature, and by simulation-based calibration."""

import warnings

import numpy as np
import pandas as pd
import pytest
from glm_cases import (
    DISPERSION,
    FAMILIES,
    LINKS,
    PAIRS,
    POSITIVE,
    distribution,
    log_density,
    make_data,
    printed_prior,
    response,
)
from scipy import stats
from support import agrees, assert_agrees, quadrature

from bayesreg import ModelWarning, fit, priors

pytestmark = pytest.mark.filterwarnings("error::bayesreg.ModelWarning")
SAMPLERS = (None, "ars")
TWO_GROUPS = np.repeat([0.0, 1.0], 14)


def midpoints(lower, upper, count):
    return lower + (np.arange(count) + 0.5) * (upper - lower) / count


def around(draws, lowest=-np.inf, highest=np.inf, count=70):
    """Twice as wide as the draws are."""
    half = np.ptp(draws) / 2
    return midpoints(max(draws.min() - half, lowest), min(draws.max() + half, highest), count)


def log_printed_prior(result, intercept, slope, log_phi):
    """From the Prior tables alone, as a density of log phi."""
    value, tables = 0.0, result.tables
    if "CoeffPriorCov" in tables:
        mean = [printed_prior(text).mean for text in tables["CoeffPrior"]["Prior"]]
        normal = stats.multivariate_normal(mean, tables["CoeffPriorCov"])
        value = normal.logpdf(np.stack(np.broadcast_arrays(intercept, slope), axis=-1))[..., None]
    else:
        assert set(tables["CoeffPrior"]["Prior"]) == {"Constant"}
    if "ParmPrior" in tables and (text := tables["ParmPrior"].loc["Dispersion", "Prior"]) != "Improper":
        value = value + printed_prior(text).distribution().logpdf(np.exp(log_phi)) + log_phi
    return value


@pytest.mark.parametrize("family, link", PAIRS)
def test_every_family_and_link_agrees_with_quadrature(family, link):
    data = make_data(family, TWO_GROUPS)
    arguments = {"family": family, "link": link, "weight": "w", "freq": "f"}
    results = [
        fit(f"{response(family)} ~ x", data, **arguments, bayes={"seed": 1, "sampling": sampler})
        for sampler in SAMPLERS
    ]
    draws = [
        [post.Intercept, post.Intercept + post.x, *([np.log(post.Dispersion)] if family in DISPERSION else [])]
        for post in (result.outpost for result in results)
    ]
    has_boundary = link in ("sqrt", "inverse_squared") or (link in ("identity", "inverse") and family != "normal")
    highest = {"identity": 1, "log": 0}.get(link, np.inf) if "binomial" in family else np.inf
    axes = [around(eta, 0 if has_boundary else -np.inf, highest) for eta in draws[0][:2]]
    axes.append(around(draws[0][2], count=40) if family in DISPERSION else np.zeros(1))

    def log_posterior(first, second, log_phi):
        value = log_printed_prior(results[0], first, second - first, log_phi)
        for eta, (_, rows) in zip((first, second), data.groupby("x")):
            value = value + log_density(family, link, rows, eta[..., None], np.exp(log_phi)[..., None]) @ rows.f.values
        return value

    exact = quadrature(log_posterior, *axes)
    for sampled in draws:
        for values, (mean, sd) in zip(sampled, exact):
            assert_agrees(values, mean, sd)
            assert not agrees(values, mean + 0.2 * sd, sd)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    "family, link, y, ends",
    [
        ("poisson", "identity", [0, 0, 1, 4, 9], [(0, 8), (0, 20)]),
        ("poisson", "sqrt", [0, 0, 0, 0, 0], [(0, 4), (0, 4)]),
        ("binomial", "log", [2, 3, 4, 6, 6], [(-4, 0), (-1.5, 0)]),
        ("binomial", "identity", [0, 0, 3, 6, 6], [(0, 1), (0, 1)]),
    ],
)
def test_modes_on_a_wall(family, link, y, ends, sampler):
    data = pd.DataFrame({"x": np.linspace(0, 1, 5), "y": y, "n": 6, "w": 1.0})
    bayes = {"seed": 1, "sampling": sampler}
    post = fit(f"{response(family)} ~ x", data, family=family, link=link, bayes=bayes).outpost

    def log_posterior(first, last):
        eta = first[..., None] + (last - first)[..., None] * data.x.to_numpy()
        return log_density(family, link, data, eta).sum(axis=-1)

    exact = quadrature(log_posterior, *(midpoints(*end, 400) for end in ends))
    assert_agrees(post.Intercept, *exact[0])
    assert_agrees(post.Intercept + post.x, *exact[1])


@pytest.mark.parametrize("family, link", [(f, link) for f in ("normal", "gamma", "igaussian") for link in POSITIVE])
def test_default_posteriors_follow_the_units_of_the_response(family, link):
    data, unit = make_data(family, TWO_GROUPS), 1e7
    before, after = (
        fit("y ~ x", rows, family=family, link=link, bayes={"seed": 1, "nmc": 4000}).outpost
        for rows in (data, data.assign(y=data.y * unit, x=data.x / unit))
    )
    slope = after.x / unit / (1.0 if link == "log" else LINKS[link][0](unit))
    phi = after.Dispersion / unit ** {"normal": 2, "gamma": 0, "igaussian": -1}[family]
    for new, old in ((slope, before.x), (np.log(phi), np.log(before.Dispersion))):
        assert_agrees(new, old.mean(), old.std(), error=old.std() / 30)


@pytest.mark.parametrize("family", ["negbin", "betabinomial"])
def test_default_dispersion_prior_follows_the_units_of_the_weights(family):
    data = make_data(family, TWO_GROUPS)
    before, after = (
        fit(f"{response(family)} ~ x", rows, family=family, weight="w", bayes={"seed": 1}).outpost.Dispersion
        for rows in (data, data.assign(w=data.w * 1e5))
    )
    assert_agrees(after / 1e5, before.mean(), before.std(), error=before.std() / 50)


@pytest.mark.parametrize(
    "family, link, means, phi",
    [
        ("gamma", "inverse_squared", (1, 100), 0.1),
        ("poisson", "inverse", (2, 500), 1),
        ("igaussian", "log", (1e-12, 1), 0.01),
        ("negbin", "log", (300, 300), 60),
    ],
)
def test_weak_defaults_do_not_override_large_effects(family, link, means, phi):
    mu = np.repeat(means, 400 if family == "negbin" else 40)
    data = {"x": np.arange(len(mu)) >= len(mu) // 2, "y": distribution(family, mu, phi, 1).rvs(random_state=1)}
    result = fit("y ~ x", data, family=family, link=link, bayes={"seed": 1})
    ml, median = result.model.ml, np.median(result.posterior.run.x, axis=0)
    assert (np.abs(median - ml.x) < 0.75 * np.sqrt(np.diag(ml.covariance))).all()


def calibration_p_value(family, replicates, widen=1.0):
    """Parameters come from the prior, so their ranks among the posterior's draws are uniform."""
    link = "log" if family in ("gamma", "igaussian") else None
    chosen = {"Intercept": priors.Normal(0.5, sd=0.7), "x": priors.StudentT(df=7, scale=0.5)}
    options = {"coeffprior": chosen, "nbi": 50, "nmc": 190, "diagnostics": "none"}
    if family in DISPERSION:
        options["dispersionprior"] = priors.InverseGamma(shape=4, scale=1)
    rng, x, ranks = np.random.default_rng(1), np.linspace(-1, 1, 12), []
    for seed in range(replicates):
        truth = {name: prior.sample(1, rng)[0] for name, prior in chosen.items()}
        if family in DISPERSION:
            truth["Dispersion"] = options["dispersionprior"].sample(1, rng)[0]
        mean = LINKS[link or FAMILIES[family][0]][1](truth["Intercept"] + truth["x"] * x)
        y = distribution(family, mean, widen * truth.get("Dispersion", 1.0), 6).rvs(random_state=rng)
        data, bayes = {"x": x, "y": y, "n": 6}, options | {"seed": seed}
        with warnings.catch_warnings(action="ignore", category=ModelWarning):  # The chains are short.
            post = fit(f"{response(family)} ~ x", data, family=family, link=link, bayes=bayes).outpost[::10]
        ranks.append([(post[name] < value).sum() // 4 for name, value in truth.items()])
    return min(stats.chisquare(np.bincount(column, minlength=5)).pvalue for column in np.transpose(ranks))


@pytest.mark.parametrize("family", FAMILIES)
def test_simulation_based_calibration(family):
    assert calibration_p_value(family, 100) > 1e-3


def test_calibration_fails_for_a_wrong_model():
    assert calibration_p_value("gamma", 100, widen=2.0) < 1e-3


def test_the_search_stays_finite_on_a_likelihood_that_falls_slowly():
    x, y = [0.63, 1.04, 1.03, 1.82, -0.39, 0.54, -0.37, -1.42], [13.1, 72, 58.8, 25.3, 28.8, 18.3, 141.6, 7.4]
    result = fit("y ~ x", {"x": x, "y": y}, family="igaussian", bayes={"seed": 1})
    assert result.converged and result.model.ml.converged
