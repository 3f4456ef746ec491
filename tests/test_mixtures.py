"""Finite mixtures and zero-inflated counts: likelihoods against SciPy, and draws against quadrature."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from support import agrees, assert_agrees, errors_off, quadrature, value

from bayesreg import ModelError, ModelWarning, datasets, fit, priors
from bayesreg.families import Mixture
from bayesreg.likelihoods.mixtures.kernel import Layout, Parts
from bayesreg.targets.likelihood import DERIVATIVES, SCORE

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
SEED = dict(seed=1)
GALAXIES = pd.DataFrame({"y": datasets.load("galaxies").iloc[:, 0] / 1000})
DEATHS = pd.DataFrame({"y": np.arange(10), "days": [162, 267, 271, 185, 111, 61, 27, 8, 3, 1]})
"""The number of days with each count of death notices."""


def simulated(n=120):
    rng = np.random.default_rng(2)
    x, high, trials = rng.normal(size=n), rng.random(n) < 0.4, rng.integers(5, 15, n)
    eta = np.where(high, 1.8 + 0.3 * x, -0.5 - 0.4 * x)
    columns = {
        "normal": rng.normal(3 * eta),
        "poisson": rng.poisson(np.exp(eta)),
        "exponential": rng.exponential(np.exp(2 * eta)),
    }
    columns["binomial"] = rng.binomial(trials, special.expit(eta))
    return pd.DataFrame(columns).assign(x=x, n=trials, o=rng.normal(size=n) / 10, f=rng.integers(1, 4, n))


DENSITIES = {
    "normal": lambda y, n, eta, phi: stats.norm.logpdf(y, eta, np.sqrt(phi)),
    "poisson": lambda y, n, eta, phi: stats.poisson.logpmf(y, np.exp(eta)),
    "binomial": lambda y, n, eta, phi: stats.binom.logpmf(y, n, special.expit(eta)),
    "exponential": lambda y, n, eta, phi: stats.expon.logpdf(y, scale=np.exp(eta)),
}


def assert_gradient(model, x):
    p = len(model.coefficients)
    _, out, by_aux = model.likelihood.kernel.evaluate(
        model.fixed.columns.offset + model.fixed.columns.matrix @ x[:p], x[p:], DERIVATIVES
    )
    numeric = [(model.loglike(x + step) - model.loglike(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]
    np.testing.assert_allclose(
        np.append(out[SCORE] @ model.fixed.columns.matrix, by_aux), numeric, rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize(("name", "equal"), [*((name, False) for name in DENSITIES), ("normal", True)])
def test_likelihood_is_the_weighted_sum_of_scipys_densities(name, equal):
    data = simulated()
    formula = f"{name}{'/n' * (name == 'binomial')} ~ x + offset(o)"
    model = fit(formula, data, family=Mixture(name, 3, equal_dispersion=equal), freq="f").model
    beta, weight = np.array([[-1, 0.2], [0.3, -0.5], [2, 0.4]]), np.array([0.2, 0.5, 0.3])
    phi = np.full(3, 2.0) if equal else np.array([0.5, 2.0, 3.0])
    x = model.likelihood.layout.join(Parts(beta[None], phi[None], weight[None]))
    eta = beta[:, :1] + beta[:, 1:] * data.x.to_numpy() + data.o.to_numpy()
    terms = DENSITIES[name](data[name].to_numpy(), data.n.to_numpy(), eta, phi[:, None])
    each = special.logsumexp(terms, b=weight[:, None], axis=0)
    assert model.loglike(x[0]) == pytest.approx(data.f @ each, rel=1e-11)
    predictor = model.predictive.linear_predictor(x, model.design.rows(), slice(None))
    np.testing.assert_allclose(model.pointwise(predictor, x, slice(None))[0], each, rtol=1e-10)
    assert_gradient(model, x[0])


@pytest.mark.parametrize("family", ["zip", "zinb"])
def test_zero_inflated_likelihood(family):
    data = simulated()
    model = fit("poisson ~ x + offset(o)", data, family=family, freq="f").model
    x, mu, y = np.array([0.8, 0.3, 0.6, 0.25]), np.exp(0.8 + 0.3 * data.x + data.o), data.poisson
    count = stats.poisson.pmf(y, mu) if family == "zip" else stats.nbinom.pmf(y, 1 / 0.6, 1 / (1 + 0.6 * mu))
    x, each = x if family == "zinb" else np.delete(x, 2), np.log(0.25 * (y == 0) + 0.75 * count)
    assert model.loglike(x) == pytest.approx(data.f @ each, rel=1e-11)
    np.testing.assert_allclose(model.pointwise(np.log(mu.to_numpy())[None], x[None], slice(None))[0], each, rtol=1e-10)
    assert_gradient(model, x)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(1e-6, 1), min_size=2, max_size=8))
def test_sticks_give_back_the_weights(sizes):
    weight, layout = np.array([sizes]) / sum(sizes), Layout(len(sizes), 1, 0)
    x = layout.join(Parts(weight[..., None], np.ones_like(weight), weight))
    np.testing.assert_allclose(layout.split(x).weight, weight, rtol=1e-8)


def test_maximum_likelihood_of_the_death_notices():
    def deviance(p):
        return -2 * DEATHS.days @ np.log(stats.poisson.pmf(DEATHS[["y"]], p[:2]) @ [p[2], 1 - p[2]])

    *means, weight = optimize.minimize(deviance, [1, 3, 0.5], method="Nelder-Mead", tol=1e-8).x
    table = fit("y ~ 1", DEATHS, family=Mixture("poisson"), freq="days").tables["ParameterEstimates"]
    np.testing.assert_allclose(np.exp(table.Estimate[:2]), means, atol=1e-3)
    np.testing.assert_allclose(table.Estimate[2:], [weight, 1 - weight], atol=1e-3)
    assert table.StdErr["Weight_1"] == pytest.approx(table.StdErr["Weight_2"])


@pytest.mark.parametrize(("k", "loglike"), [(2, -220.058), (3, -203.179), (4, -197.454)])
def test_several_starts_reach_the_highest_sound_maximum(k, loglike):
    # Each is the best of 50 random starts of optimize.minimize(minus_loglike, start, bounds=...), over the means, the
    # SDs (0.1 to 20) and the weights' logits. At each, no SD is under 0.42.
    assert fit("y ~ 1", GALAXIES, family=Mixture("normal", k)).model.ml.loglike > loglike - 1e-3


def poisson_posterior(y, freq, first, second, alpha=(1, 1)):
    def log_density(a, b, w):
        total = first.logpdf(a) + second.logpdf(b) + stats.beta.logpdf(w, *alpha)
        for count, times in zip(y, freq):
            total = total + times * np.log(
                w * stats.poisson.pmf(count, np.exp(a)) + (1 - w) * stats.poisson.pmf(count, np.exp(b))
            )
        return np.where(a < b, total, -np.inf)

    return quadrature(log_density, np.arange(-4, 3, 0.05), np.arange(-1.975, 4, 0.05), np.arange(0.005, 1, 0.01))


COUNTS = pd.DataFrame({"y": [0, 1, 2, 3, 4, 5, 6, 7], "f": [30, 26, 14, 9, 6, 4, 1, 1]})


def test_overlapping_poisson_components_against_quadrature():
    bayes = dict(seed=1, nmc=20000, coeffprior=priors.Normal(sd=1))
    result = fit("y ~ 1", COUNTS, family=Mixture("poisson"), freq="f", bayes=bayes)
    assert value(result, "ModelInfo", "Sampling Algorithm").startswith("Gibbs")
    exact = poisson_posterior(COUNTS.y, COUNTS.f, stats.norm(), stats.norm())
    for name, moments in zip(["Intercept_1", "Intercept_2", "Weight_1"], exact):
        assert_agrees(result.outpost[name], *moments)
    wrong = poisson_posterior(COUNTS.y, COUNTS.f, stats.norm(), stats.norm(), (2, 1))
    assert not agrees(result.outpost["Weight_1"], *wrong[2])


def test_priors_for_single_components_hold_for_the_printed_labels():
    each = {"Intercept_1": priors.StudentT(df=8, scale=0.3), "Intercept_2": priors.Normal(0.8, sd=0.5)}
    bayes = dict(seed=1, nmc=20000, coeffprior=each, weightprior=priors.Beta(2, 4))
    post = fit("y ~ 1", COUNTS, family=Mixture("poisson"), freq="f", bayes=bayes).outpost
    exact = poisson_posterior(COUNTS.y, COUNTS.f, stats.t(8, 0, 0.3), stats.norm(0.8, 0.5), (2, 4))
    for name, moments in zip(["Intercept_1", "Intercept_2", "Weight_1"], exact):
        assert_agrees(post[name], *moments)


@pytest.mark.parametrize("conjugate", [True, False])
def test_normal_components_against_importance_sampling_from_the_prior(conjugate):
    y, rng, n = np.array([-1.9, -1.2, -0.8, 0.3, 1.4, 1.6, 2.2]), np.random.default_rng(3), 300_000
    means, spread = priors.Normal(sd=1.5), priors.InverseGamma(shape=6, scale=3)
    if not conjugate:
        means, spread = priors.Uniform(-3, 3), priors.Gamma(shape=4, rate=5)
    mu, phi = np.sort(means.sample(3 * n, rng).reshape(n, 3)), spread.sample(3 * n, rng).reshape(n, 3)
    weight = rng.dirichlet(np.ones(3), n)
    likelihood = np.prod(
        [(weight * np.exp(-((v - mu) ** 2) / (2 * phi)) / np.sqrt(2 * np.pi * phi)).sum(1) for v in y], 0
    )
    bayes = dict(seed=1, coeffprior=means, dispersionprior=spread)
    result = fit("y ~ 1", {"y": np.append(y, 0.0)}, family=Mixture("normal", 3), bayes=bayes)
    likelihood *= (weight * np.exp(-(mu**2) / (2 * phi)) / np.sqrt(2 * np.pi * phi)).sum(1)
    share = likelihood / likelihood.sum()
    for draws, prior in zip(result.outpost.iloc[:, 2:-2].T.to_numpy(), np.hstack([mu, phi, weight]).T):
        mean = share @ prior
        assert errors_off(draws, mean, np.linalg.norm(share * (prior - mean))) < 4.5
    assert result.marginal_likelihood() == pytest.approx(np.log(likelihood.mean()), abs=0.06)


def test_a_second_mode_gets_its_share():
    """Two components for three clusters: by symmetry, the middle one joins either side half of the time."""
    cluster = stats.norm.ppf(np.linspace(0.01, 0.99, 60))
    data = {"y": np.concatenate([cluster - 12, cluster, cluster + 12])}
    post = fit("y ~ 1", data, family=Mixture(equal_dispersion=True), bayes=SEED).outpost
    assert errors_off(post.Weight_1 > 0.5, 0.5) < 4.5


@functools.cache
def galaxies(scale=1.0, shift=0.0):
    return fit("y ~ 1", GALAXIES * scale + shift, family=Mixture("normal", 3), bayes=dict(seed=1, nmc=3000, nbi=200))


def test_default_priors_follow_the_units():
    plain, other = galaxies().outpost, galaxies(1e6, 3e9).outpost
    for name, back in {
        "Intercept_2": (other.Intercept_2 - 3e9) / 1e6,
        "Dispersion_1": other.Dispersion_1 / 1e12,
    }.items():
        assert back.median() == pytest.approx(plain[name].median(), rel=0.05)


def test_memberships_predictions_and_plot():
    result = galaxies()
    member, post = result.memberships(), result.outpost
    np.testing.assert_allclose(member.sum(axis=1), 1)
    assert list(member.idxmax(axis=1).value_counts().sort_index()) == [7, 72, 3]
    assert errors_off(post.Weight_1, (member[1].sum() + 1) / 85) < 4.5
    mean = sum(post[f"Weight_{j}"] * post[f"Intercept_{j}"] for j in (1, 2, 3))
    np.testing.assert_allclose(result.predict(draws=True).iloc[:, 0], mean)
    assert errors_off(result.predict(kind="response", draws=True).iloc[:, 0] < 14, post.Weight_1.mean(), 0.005) < 4.5
    grid, height = result.plot("mixture").axes[0].lines[0].get_data()
    assert np.trapezoid(height, grid) == pytest.approx(1, abs=0.02)


def test_crossing_lines_warn_until_ordered_by_slope():
    rng = np.random.default_rng(4)
    x = rng.normal(size=300)
    x -= x.mean()
    data = {"x": x, "y": np.where(np.arange(300) % 2, 2, -2) * x + rng.normal(size=300) / 2}
    with pytest.warns(ModelWarning, match="Components 1 and 2 overlap"):
        fit("y ~ x", data, family=Mixture(order="mean"), bayes=dict(seed=1, nmc=2000))
    result = fit("y ~ x", data, family=Mixture(order="x"), bayes=dict(seed=1, nmc=4000))
    assert not result.notes
    np.testing.assert_allclose(result.outpost[["x_1", "x_2"]].mean(), [-2, 2], atol=0.15)
    np.testing.assert_allclose(result.tables["ParameterEstimates"].Estimate[["x_1", "x_2"]], [-2, 2], atol=0.15)
    with pytest.raises(ModelError, match="trade places"):
        fit("y ~ x", data, family=Mixture(), bayes=dict(sampling="im"))


def test_initial_values_are_the_printed_parameters():
    start = {"Intercept_1": 8.0, "Weight_3": 0.5}
    result = fit("y ~ 1", GALAXIES, family=Mixture("normal", 3), bayes=dict(seed=1, nmc=10, nbi=0, initial=start))
    np.testing.assert_allclose(result.tables["InitialValues"].loc[list(start), "Chain 1"], [8.0, 0.5])


def test_zero_inflated_posterior_against_quadrature():
    bayes = dict(seed=1, coeffprior=priors.Normal(sd=2), weightprior=priors.Beta(1, 3))
    result = fit("y ~ 1", COUNTS, family="zip", freq="f", bayes=bayes)

    def log_density(eta, extra):
        terms = (
            f * np.log(extra * (y == 0) + (1 - extra) * stats.poisson.pmf(y, np.exp(eta))) for y, f in COUNTS.values
        )
        return sum(terms) + stats.norm.logpdf(eta, 0, 2) + stats.beta.logpdf(extra, 1, 3)

    exact = quadrature(log_density, np.linspace(-0.5, 1.6, 200), np.arange(0.001, 0.8, 0.002))
    for name, moments in zip(["Intercept", "ZeroProb"], exact):
        assert_agrees(result.outpost[name], *moments)
    extra = result.memberships()["ExtraZero"]
    assert errors_off(result.outpost.ZeroProb, (COUNTS.f @ extra + 1) / (COUNTS.f.sum() + 4)) < 4.5
    assert not extra[1:].any()


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("normal ~ 1", Mixture(), dict(bayes=dict(coeffprior="uniform")), "improper prior for Intercept_1"),
        ("normal ~ 1", Mixture(), dict(bayes=dict(dispersionprior="improper")), "improper prior for Dispersion_1"),
        ("poisson ~ 1", Mixture(), dict(bayes=dict(scaleprior=priors.HalfNormal(sd=1))), "tied values"),
        ("normal ~ 1", Mixture(), dict(bayes=dict(weightprior=[1, 2, 3])), "Dirichlet"),
        ("normal ~ 1", Mixture(), dict(bayes=dict(coeffprior=priors.Normal([5, -5], sd=1))), "Renumber"),
        ("normal ~ 1 + (1 | n)", Mixture(), {}, "random effects"),
        ("normal ~ 1", Mixture(order="slope"), {}, "order"),
        ("normal ~ 1", Mixture("poisson"), {}, "count"),
        ("I(normal > 0) ~ 1", Mixture("binomial"), {}, "fewer than 3 trials"),
        ("I(0 * x) ~ 1", Mixture(), {}, "same in every row"),
        ("poisson ~ 1", Mixture("poisson"), dict(weight="f"), "freq="),
        ("poisson ~ 1", "zip", dict(bayes=dict(coeffprior="jeffreys")), "no posterior"),
        ("poisson ~ 1", "zip", dict(link="identity"), "log link"),
        ("normal ~ 1", "mixture", {}, "families.Mixture"),
    ],
)
def test_refusals(formula, family, options, message):
    with pytest.raises(ModelError, match=message):
        fit(formula, simulated(), family=family, **options)


def test_estimates_on_a_boundary_are_named():
    counts = np.arange(60) % 9 + 1
    with pytest.warns(ModelWarning, match="ZeroProb is 0"):
        assert fit("y ~ 1", {"y": counts}, family="zip").tables["ParameterEstimates"].Estimate["ZeroProb"] == 0
    with pytest.warns(ModelWarning, match="Intercept_1 is infinite"):
        fit("y ~ 1", {"y": np.append(np.zeros(40), counts + 5)}, family=Mixture("poisson"))
