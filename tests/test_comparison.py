"""LOO, CPO, marginal likelihoods and `compare`, against closed forms, quadrature and exact refits."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from support import ess

import bayesreg
from bayesreg import ModelError, ModelWarning, compare, datasets, fit, priors

SEED = dict(seed=1)
rng = np.random.default_rng(3)
LINE = pd.DataFrame({"x": np.linspace(-1, 1, 14), "z": rng.normal(size=14), "s": 1.0})
LINE["y"] = 6 + 2 * LINE.x + rng.normal(size=14)
DOSE = pd.DataFrame({"x": np.linspace(-2, 2, 24), "y": [int(c) for c in "000100100101001101110111"]})


def logistic_grid(data):
    """Each row's likelihood, and the N(0, 2^2) prior's mass, on a grid of intercepts and slopes."""
    a, b = np.meshgrid(np.linspace(-5, 5, 161), np.linspace(-4, 6, 161))
    rows = special.expit((2 * data.y.to_numpy() - 1) * (a[..., None] + b[..., None] * data.x.to_numpy()))
    return rows, stats.norm.pdf(a, 0, 2) * stats.norm.pdf(b, 0, 2) * (10 / 160) ** 2


@pytest.fixture(scope="module")
def logistic():
    return fit("y ~ x", DOSE, family="binomial", bayes=dict(seed=1, coeffprior=priors.Normal(sd=2)))


def test_loo_agrees_with_leaving_each_row_out(logistic):
    rows, prior = logistic_grid(DOSE)
    whole = (prior * rows.prod(axis=2)).sum()
    exact = np.log([whole / (prior * np.delete(rows, i, 2).prod(axis=2)).sum() for i in range(len(DOSE))])
    posterior = (prior * rows.prod(axis=2) / whole)[..., None]
    errors = np.sqrt((posterior * (np.exp(exact) / rows - 1) ** 2).sum(axis=(0, 1)) / ess(logistic.outpost.x))
    assert (abs(np.log(logistic.cpo()["CPO"]) - exact) < 4.5 * errors).all() and errors.max() < 0.04
    loo = logistic.loo()
    assert loo["elpd"] == pytest.approx(exact.sum(), abs=0.1)
    assert loo["se"] == pytest.approx(exact.std(ddof=1) * np.sqrt(len(exact)), rel=0.03)
    assert 1.5 < loo["p_loo"] < 2.5


def test_marginal_likelihood_by_quadrature(logistic):
    rows, prior = logistic_grid(DOSE)
    estimate = logistic.marginal_likelihood()
    assert estimate.mcse < 0.005
    assert estimate == pytest.approx(np.log((prior * rows.prod(axis=2)).sum()), abs=4.5 * estimate.mcse)


def test_pit_and_cpo_of_a_linear_model_are_those_of_studentised_residuals():
    table = fit("y ~ x", LINE, bayes=dict(seed=1, nmc=40_000)).cpo()
    x = np.column_stack([np.ones(14), LINE.x])
    for i in range(14):
        rest, y = np.delete(x, i, 0), np.delete(LINE.y.to_numpy(), i)
        beta, rss = np.linalg.lstsq(rest, y)[:2]
        scale = np.sqrt(rss[0] / 11 * (1 + x[i] @ np.linalg.solve(rest.T @ rest, x[i])))
        predictive = stats.t(11, x[i] @ beta, scale)
        assert table.PIT[i] == pytest.approx(predictive.cdf(LINE.y[i]), abs=0.015)
        assert table.CPO[i] == pytest.approx(predictive.pdf(LINE.y[i]), rel=0.1)


def test_frequencies_count_as_rows():
    counts = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "f": [30, 10, 15, 25]})
    packed = fit("y ~ x", counts, family="binomial", freq="f", bayes=dict(seed=1, nmc=100_000))
    exact = np.log((counts.f - 1) / 39).repeat(counts.f)  # A flat prior on the log odds is Beta(0, 0).
    assert packed.loo()["elpd"] == pytest.approx(exact.sum(), abs=0.05)
    assert packed.loo()["se"] == pytest.approx(exact.std() * np.sqrt(80), abs=0.05)
    assert packed.cpo().CPO[1] == pytest.approx(9 / 39, abs=0.005)


def test_marginal_likelihood_with_unknown_variance():
    bayes = dict(
        seed=1,
        coeffprior=priors.Normal(var=25, conditional=True),
        dispersionprior=priors.InverseGamma(shape=3, scale=2),
    )
    x = np.column_stack([np.ones(14), LINE.x])
    exact = stats.multivariate_t(shape=2 / 3 * (np.eye(14) + 25 * x @ x.T), df=6).logpdf(LINE.y)
    estimate = fit("y ~ x", LINE, bayes=bayes).marginal_likelihood()
    assert estimate == pytest.approx(exact, abs=4.5 * estimate.mcse) and estimate.mcse < 0.01


def test_marginal_likelihood_with_random_effects():
    data = pd.DataFrame({"y": [28, 8, -3, 7, -1, 1, 18, 12], "s": [15, 10, 16, 11, 9, 11, 10, 18], "g": range(8)})
    bayes = dict(seed=1, coeffprior=priors.Normal(sd=20), groupprior=priors.HalfNormal(sd=10))
    result = fit("y ~ 1 + (1 | g)", data, se="s", bayes=bayes)

    def density(tau):
        given = stats.multivariate_normal(cov=np.diag(data.s**2 + tau**2) + 400).pdf(data.y)
        return 1e13 * given * stats.halfnorm.pdf(tau, scale=10)

    estimate = result.marginal_likelihood()
    assert estimate == pytest.approx(np.log(integrate.quad(density, 0, 80)[0] / 1e13), abs=4.5 * estimate.mcse)
    table = compare({"pooled": fit("y ~ 1", data, se="s", bayes=SEED), "grouped": result})
    assert table.DICType.to_dict() == {"pooled": "marginal", "grouped": "conditional"}


def test_a_prior_is_scaled_up_where_the_link_cuts_it():
    y, bayes = np.array([0, 2, 1, 3]), dict(seed=1, coeffprior=priors.Normal(sd=2))
    estimate = fit("y ~ 1", {"y": y}, family="poisson", link="identity", bayes=bayes).marginal_likelihood()
    exact = integrate.quad(lambda mean: stats.poisson.pmf(y, mean).prod() * stats.halfnorm.pdf(mean, scale=2), 0, 20)[0]
    assert estimate == pytest.approx(np.log(exact), abs=4.5 * estimate.mcse) and estimate.mcse < 0.01


def test_marginal_likelihood_of_a_proportion_is_exact():
    result = bayesreg.proportion(3, 10, priors.Beta(2, 5), bayes=SEED)
    assert result.marginal_likelihood() == pytest.approx(stats.betabinom.logpmf(3, 10, 2, 5))


def test_improper_and_vague_priors():
    with pytest.raises(ModelError, match="Dispersion is improper"):
        fit("y ~ x", LINE, bayes=dict(seed=1, coeffprior=priors.Normal(sd=5))).marginal_likelihood()
    with pytest.warns(ModelWarning, match="thousandth"):
        fit("y ~ x", LINE, se="s", bayes=dict(seed=1, coeffprior="normal")).marginal_likelihood()


@pytest.mark.parametrize(
    ("option", "prior", "name"),
    [
        ("coeffprior", priors.StudentT(scale=1000), "x"),
        ("coeffprior", priors.Cauchy(scale=100), "x"),
        ("coeffprior", priors.Uniform(-500, 500), "x"),
        ("coeffprior", priors.Zellner(), "x"),
        ("coeffprior", priors.Normal(var=1e6, conditional=True), "x"),
        ("coeffprior", priors.Normal(cov=np.diag([25, 1e5])), "x"),
        ("coeffprior", priors.Mixture([priors.Normal(sd=1000), priors.Normal(sd=300)]), "x"),
        ("dispersionprior", priors.InverseGamma(shape=0.01, scale=0.01), "Dispersion"),
        ("dispersionprior", priors.InverseGamma(), "Dispersion"),
        ("precisionprior", priors.Gamma(shape=0.001, rate=0.001), "Dispersion"),
        ("scaleprior", priors.Uniform(0, 1000), "Dispersion"),
        ("scaleprior", priors.HalfCauchy(scale=100), "Dispersion"),
    ],
)
@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
def test_every_kind_of_vague_prior_is_doubted(option, prior, name):
    bayes = dict(seed=1, nmc=1000, coeffprior=priors.Normal(sd=5))
    bayes |= {"dispersionprior": priors.InverseGamma(shape=2, scale=1)} if option == "coeffprior" else {}
    result = fit("y ~ x", LINE, bayes=bayes | {option: prior})
    with pytest.warns(ModelWarning, match=f"{name} is vague"):
        result.marginal_likelihood()


@pytest.mark.filterwarnings("error::bayesreg.ModelWarning")
def test_a_default_never_decides_a_bayes_factor():
    data, bayes = datasets.load("veteran"), dict(seed=1, nmc=4000, coeffprior=priors.Normal(4, sd=2))

    def model(family, **more):
        return fit("Surv(time, status) ~ 1", data, family=family, bayes=bayes | more)

    exponential, weibull = model("exponential"), model("weibull")
    table = compare({"exponential": exponential, "weibull": weibull})
    assert "BayesFactor" not in table and "Scale is a default" in table.attrs["note"]
    assert "BayesFactor" in compare({"lognormal": model("lognormal"), "weibull": weibull})  # They share the default.
    stated = model("weibull", scaleprior=priors.Gamma(shape=4, rate=4))
    assert "BayesFactor" in compare({"exponential": exponential, "weibull": stated})
    assert "BayesFactor" not in compare({"default": weibull, "stated": stated})
    vague = model("weibull", scaleprior=priors.Gamma(shape=0.001, rate=0.001))
    with pytest.warns(ModelWarning, match="Scale is vague"):
        assert "vague" in compare({"exponential": exponential, "weibull": vague}).attrs["note"]
    with pytest.warns(ModelWarning, match="Scale is a default"):
        weibull.marginal_likelihood()


def test_compare_ranks_and_gives_bayes_factors():
    bayes = dict(seed=1, coeffprior=priors.Normal(sd=5))
    fits = {name: fit(f"y ~ {name}", LINE, se="s", bayes=bayes) for name in ("z", "x")}
    table = compare(fits)
    exact = {
        name: stats.multivariate_normal(cov=np.eye(14) + 25 + 25 * np.outer(LINE[name], LINE[name])).logpdf(LINE.y)
        for name in fits
    }
    assert list(table.index) == ["x", "z"] and table.elpd_diff["x"] == 0 == table.se_diff["x"] < table.se_diff["z"]
    assert np.log(table.BayesFactor["z"]) == pytest.approx(exact["z"] - exact["x"], abs=0.01)
    assert table.DIC["x"] == pytest.approx(fits["x"].tables["FitStatistics"].Value["DIC"])
    assert "BayesFactor" not in compare(fits | {"flat": fit("y ~ x", LINE, se="s", bayes=SEED)})


def test_compare_refuses_different_densities():
    data = LINE.assign(count=LINE.y.round(), a=LINE.x.mask(LINE.index == 2), b=LINE.z.mask(LINE.index == 5))

    def pair(first, second, family="normal"):
        return {"a": fit(first, data, bayes=SEED), "b": fit(second, data, family=family, bayes=SEED)}

    for fits, message in [
        (pair("y ~ x", "np.log(y) ~ x"), "different responses"),
        (pair("y ~ a", "y ~ b"), "different rows"),
        (pair("count ~ x", "count ~ x", "poisson"), "probabilities of counts"),
        ({"a": fit("y ~ x", data), "b": fit("y ~ z", data)}, "no posterior"),
        ({n: bayesreg.proportion(3, n, bayes=SEED) for n in (10, 11)}, "events or trials"),
        ([1, 2], "dict of two or more"),
    ]:
        with pytest.raises(ModelError, match=message):
            compare(fits)


def test_survival_models_are_compared_on_one_time_scale():
    data = datasets.load("veteran")

    def model(family, right="karno"):
        return fit(f"Surv(time, status) ~ {right}", data, family=family, bayes=dict(seed=1, nmc=2000))

    same = {"log time": model("exponential"), "time": model(bayesreg.families.Piecewise(intervals=1))}
    table = compare(same)
    assert np.ptp(table.DIC) < 0.6 and np.ptp(table.elpd) < 0.4
    cox = model("cox")
    assert list(compare({"none": model("cox", "age"), "karno": cox}).index) == ["karno", "none"]
    with pytest.raises(ModelError, match="partial likelihood"):
        cox.loo()
    with pytest.raises(ModelError, match="partial likelihood"):
        compare({"cox": cox, "full": same["time"]})
    with pytest.raises(ModelError, match="different strata"):
        compare({"cox": cox, "stratified": model("cox", "karno + strata(celltype)")})


def test_a_failure_time_models_marginal_likelihood_is_for_time():
    data, grid = datasets.load("veteran"), np.linspace(3, 7, 2001)
    result = fit(
        "Surv(time, status) ~ 1", data, family="exponential", bayes=dict(seed=1, coeffprior=priors.Normal(5, sd=1))
    )
    joint = stats.norm.logpdf(grid, 5) - data.status.sum() * grid - data.time.sum() * np.exp(-grid)
    estimate = result.marginal_likelihood()
    assert estimate == pytest.approx(special.logsumexp(joint) + np.log(0.002), abs=4.5 * estimate.mcse)
