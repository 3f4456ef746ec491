"""LOO for rows that importance sampling cannot leave out, against closed forms and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesreg
from bayesreg import ModelError, ModelWarning, compare, families, fit, priors
from bayesreg.inference.compare.row_densities import RowDensities

SEED = dict(seed=1)
rng = np.random.default_rng(3)
LINE = pd.DataFrame({"x": np.linspace(-1, 1, 14), "s": 1.0})
LINE["y"] = 6 + 2 * LINE.x + rng.normal(size=14)


def refitted(result, row):
    """The log CPO of a row that has to be refitted."""
    table = result.cpo()
    assert not table.ParetoK[row] <= 0.7 and "refitted" in table.attrs["note"]
    return np.log(table.CPO[row])


def from_grid(log_rest, log_row):
    return special.logsumexp(log_rest + log_row) - special.logsumexp(log_rest)


@pytest.mark.parametrize(("x", "y"), [(30.0, 60.0), (30.0, -40.0), (0.0, 1e6)])
def test_an_outlier_in_a_linear_model(x, y, tmp_path):
    result = fit("y ~ x", pd.concat([LINE, pd.DataFrame({"x": [x], "y": [y]}, ["far"])]), bayes=SEED)
    rest, own = np.column_stack([np.ones(14), LINE.x]), np.array([1, x])
    beta, rss = np.linalg.lstsq(rest, LINE.y)[:2]
    exact = stats.t(12, own @ beta, np.sqrt(rss[0] / 12 * (1 + own @ np.linalg.solve(rest.T @ rest, own))))
    assert refitted(result, "far") == pytest.approx(exact.logpdf(y), abs=0.15)
    assert result.cpo().PIT["far"] == pytest.approx(exact.cdf(y), abs=0.025)
    result.save(tmp_path / "fit.bayesreg")
    assert bayesreg.load(tmp_path / "fit.bayesreg").loo().equals(result.loo())


def test_one_observation_of_a_row_with_a_frequency():
    data = pd.DataFrame({"y": [2, 3, 400], "t": [1.0, 1.0, 5.0], "f": [2, 1, 2]})
    result = fit("y ~ offset(np.log(t))", data, family="poisson", freq="f", bayes=SEED)
    assert refitted(result, 2) == pytest.approx(stats.nbinom.logpmf(400, 407, 8 / 13), abs=0.15)


def test_a_coefficient_that_only_the_row_informs():
    data = LINE.assign(g=["a"] + ["b"] * 7 + ["c"] * 6)
    result = fit("y ~ g", data, se="s", bayes=dict(seed=1, coeffprior=priors.Normal(sd=10)))
    columns = np.column_stack([np.ones(14), data.g == "b", data.g == "c"])
    covariance = np.eye(14) + 100 * columns @ columns.T
    whole, rest = (stats.multivariate_normal.logpdf(data.y[k:], cov=covariance[k:, k:]) for k in (0, 1))
    assert refitted(result, 0) == pytest.approx(whole - rest, abs=0.15)
    flat = fit("y ~ g", data, se="s", bayes=SEED)
    with pytest.raises(ModelError, match=r"without row 0.* Nothing else informs .*proper prior"):
        flat.loo()
    with pytest.warns(ModelWarning, match="no CPO"):
        assert list(flat.cpo().CPO.isna()) == [True] + [False] * 13
    with pytest.warns(ModelWarning, match="DIC sets the order"):
        assert "elpd" not in compare({"flat": flat, "proper": result})


def test_a_row_that_alone_prevents_separation():
    data = pd.DataFrame({"x": np.arange(1.0, 9), "y": [1, 1, 1, 0, 1, 1, 1, 1]})
    with pytest.raises(ModelError, match="no posterior: the data are separated"):
        fit("y ~ 0 + x", data, family="binomial", bayes=SEED).loo()
    result = fit("y ~ 0 + x", data, family="binomial", bayes=dict(seed=1, coeffprior=priors.Normal(sd=5)))
    slope = np.linspace(-5, 30, 7001)
    terms = special.log_expit(np.outer(slope, data.x * (2 * data.y - 1)))
    exact = from_grid(terms.sum(axis=1) - terms[:, 3] - slope**2 / 50, terms[:, 3])
    assert refitted(result, 3) == pytest.approx(exact, abs=0.15)


def test_a_whole_choice_set():
    gaps = np.array([1, 1, 2, -1, 1, 2, 1, 1, -25.0])
    data = pd.DataFrame(
        {"set": np.arange(9).repeat(2), "y": [1, 0] * 9, "x": np.column_stack([gaps, 0 * gaps]).ravel()}
    )
    result = fit("y ~ x", data, family=families.Choice(set="set"), bayes=dict(seed=1, coeffprior=priors.Normal(sd=2)))
    slope = np.linspace(-5, 10, 6001)
    terms = special.log_expit(np.outer(slope, gaps))
    exact = from_grid(terms[:, :8].sum(axis=1) - slope**2 / 8, terms[:, 8])
    assert refitted(result, 16) == pytest.approx(exact, abs=0.15)


def test_failure_times():
    data = pd.DataFrame({"t": [1, 2, 3, 4, 5, 6, 7, 900.0], "d": 1})
    lomax = stats.lomax(7, scale=28)
    result = fit("Surv(t, d) ~ 1", data, family="exponential", bayes=SEED)
    assert refitted(result, 7) == pytest.approx(lomax.logpdf(900), abs=0.15)
    result = fit("Surv(t, d) ~ 1", data, family=families.Piecewise(2), bayes=SEED)  # The cut stays at 4.5.
    exact = stats.lomax.logsf(4.5, 4, scale=10 + 3 * 4.5) + stats.lomax.logpdf(895.5, 3, scale=4.5)
    assert refitted(result, 7) == pytest.approx(exact, abs=0.15)
    with pytest.raises(ModelError, match="no event in the interval"):
        fit("Surv(t, d) ~ 1", data, family=families.Piecewise([10]), bayes=SEED).loo()


def test_past_the_limit_there_is_no_total():
    result = fit("y ~ x", pd.concat([LINE, pd.DataFrame({"x": [30.0], "y": [-40.0]}, ["far"])]), bayes=SEED)
    with pytest.raises(ModelError, match=r"no LOO total. Pareto k .* far.* refits=1"):
        result.loo(refits=0)
    assert np.isfinite(result.loo(refits=1)).all()


@pytest.mark.parametrize("first", [28.0, 150.0])
def test_a_meta_analysis(first):
    y, se = np.array([first, 8, -3, 7, -1, 1, 18, 12]), np.array([0.5, 1, 6, 11, 9, 3, 10, 18])
    bayes = dict(seed=1, coeffprior=priors.Normal(sd=20), groupprior=priors.HalfNormal(sd=30))
    table = fit("y ~ 1 + (1 | g)", {"y": y, "s": se, "g": range(8)}, se="s", bayes=bayes).cpo()
    mean, sd = np.meshgrid(np.linspace(-80, 100, 361), np.arange(0.1, 150, 0.2))
    rows = stats.norm(mean[..., None], np.hypot(sd[..., None], se))
    terms = rows.logpdf(y)
    rest = (terms.sum(axis=2) - mean**2 / 800 - sd**2 / 1800)[..., None] - terms
    np.testing.assert_allclose(np.log(table.CPO), [from_grid(rest[..., i], terms[..., i]) for i in range(8)], atol=0.2)
    np.testing.assert_allclose(table.PIT, (special.softmax(rest, (0, 1)) * rows.cdf(y)).sum(axis=(0, 1)), atol=0.05)


def test_an_effect_for_each_count_needs_no_refits():
    noise = np.random.default_rng(1)
    data = pd.DataFrame({"y": noise.poisson(np.exp(noise.normal(2, 1.5, 40))), "g": range(40)})
    bayes = dict(seed=1, nmc=4000, groupprior=priors.HalfNormal(sd=2))
    result = fit("y ~ 1 + (1 | g)", data, family="poisson", bayes=bayes)
    mean, sd, eta = np.linspace(0.5, 3.5, 31), np.linspace(0.6, 3, 31), np.arange(-12, 12, 0.01)
    effects = stats.norm.pdf(eta, mean[:, None, None], sd[:, None])
    terms = np.log(0.01 * effects @ stats.poisson.pmf(data.y, np.exp(eta)[:, None]))
    whole = terms.sum(axis=2) - sd**2 / 8
    exact = sum(from_grid(whole - terms[..., i], terms[..., i]) for i in range(40))
    assert result.loo(refits=0)["elpd"] == pytest.approx(exact, abs=0.3)


@pytest.mark.parametrize("term", ["1", "x"])
def test_small_groups_against_normal_theory(term):
    noise = np.random.default_rng(5)
    data = pd.DataFrame({"g": np.arange(40).repeat(2), "x": noise.normal(size=80), "s": 0.3, "f": [2] + [1] * 79})
    data["y"] = noise.normal(0, 2, 40)[data.g] + noise.normal(0, 0.3, 80)
    result = fit(f"y ~ 1 + ({term} | g)", data, se="s", freq="f", bayes=dict(seed=1, nmc=4000, nbi=500))
    draws, densities = result.draws[:50], RowDensities(result.model)
    if term == "1":
        shrinkage = 1 / (1 + 0.3**2 / draws["sd(g)"] ** 2)
        mean = draws.Intercept + shrinkage * (data.y[3] - draws.Intercept)
        exact = stats.norm.logpdf(data.y[2], mean, 0.3 * np.sqrt(1 + shrinkage))
        np.testing.assert_allclose(densities.integrated(result.posterior.run.x[:50], 2), exact, atol=1e-3)
    # Given the parameters the responses are jointly normal, and the effects can be removed exactly.
    rows, draws = data.loc[data.index.repeat(data.f)], result.draws
    covariance = (draws["sd(g)"].to_numpy() ** 2)[:, None, None]
    if term == "x":
        x, slope, rho = rows.x.to_numpy(), draws["sd(x|g)"].to_numpy(), draws["cor(Intercept,x|g)"].to_numpy()
        covariance = covariance + np.multiply.outer(slope**2, np.outer(x, x))
        covariance += np.multiply.outer(rho * slope * draws["sd(g)"].to_numpy(), np.add.outer(x, x))
    precision = np.linalg.inv(covariance * np.equal.outer(*[rows.g.to_numpy()] * 2) + 0.3**2 * np.eye(81))
    own = np.diagonal(precision, axis1=1, axis2=2)
    residuals = np.matvec(precision, rows.y.to_numpy() - draws[["Intercept"]].to_numpy()) / own
    exact = np.log(4000) - special.logsumexp(-stats.norm.logpdf(residuals, scale=own**-0.5), axis=0)
    assert result.loo()["elpd"] == pytest.approx(exact.sum(), abs=1.0)


def test_responses_that_are_all_but_certain_need_no_refits():
    x = np.linspace(-6, 6, 120)
    data = pd.DataFrame({"x": x, "y": (x > 0) ^ np.isin(np.arange(120), [57, 62])})
    result = fit("y ~ 0 + x", data, family="binomial", bayes=dict(seed=1, coeffprior=priors.Normal(sd=5)))
    slope = np.linspace(0, 30, 3001)
    terms = special.log_expit(np.outer(slope, x * (2 * data.y - 1)))
    whole = terms.sum(axis=1) - slope**2 / 50
    assert (result.cpo().ParetoK > 0.7).sum() > 20
    exact = sum(from_grid(whole - row, row) for row in terms.T)
    assert result.loo()["elpd"] == pytest.approx(exact, abs=0.1)


@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
def test_a_gamma_frailty_is_integrated_out():
    noise = np.random.default_rng(2)
    data = pd.DataFrame(
        {"t": noise.exponential(size=30) / noise.gamma(1, size=30), "d": [1, 1, 0] * 10, "g": range(30)}
    )
    family = families.AFT("exponential", frailty="gamma")
    result = fit("Surv(t, d) ~ 1 + (1 | g)", data, family=family, bayes=dict(seed=1, nmc=500, nbi=200))
    shape = result.draws["sd(g)"].to_numpy() ** -2
    exact = stats.lomax(shape, scale=shape * np.exp(result.draws.Intercept))
    for row, density in [(0, exact.logpdf), (2, exact.logsf)]:
        found = RowDensities(result.model).integrated(result.posterior.run.x, row)
        assert np.abs(found - density(data.t[row])).mean() < 0.003
