"""Accelerated failure time and piecewise exponential models: likelihoods against SciPy, draws against quadrature."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats
from support import assert_agrees, errors_off, quadrature

from bayesreg import ModelError, ModelWarning, datasets, fit, priors
from bayesreg.families import AFT, Piecewise
from bayesreg.likelihoods.survival import gengamma
from bayesreg.targets.likelihood import DERIVATIVES, SCORE

SEED = dict(seed=1)
VETERAN = datasets.load("veteran")
SEEN = pd.DataFrame({
    "lo": [2, 3, 3.5, 5, 6, 7, 8, 9, 11, 14, 4, 10, np.nan, 0.5, 1, 6],
    "hi": [2, 3, 3.5, 5, 6, 7, 8, 9, 11, 14, np.nan, np.nan, 4, 3, 5, 12],
})  # fmt: skip
STEPS = pd.DataFrame({
    "s": [0, 0, 1, 0, 4, 0, 2, 0, 0, 6, 0, 0], "t": [1, 2, 2.5, 3, 5, 6, 7, 8, 3, 9, 4, 12],
    "e": [1, 1, 1, 1, 1, 0, 1, 1, 0, 1, 1, 0], "x": [1, 0, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0],
})  # fmt: skip
LAWS = {
    "weibull": lambda mu, s: stats.weibull_min(1 / s, scale=np.exp(mu)),
    "exponential": lambda mu: stats.expon(scale=np.exp(mu)),
    "lognormal": lambda mu, s: stats.lognorm(s, scale=np.exp(mu)),
    "loglogistic": lambda mu, s: stats.fisk(1 / s, scale=np.exp(mu)),
    "gengamma": lambda mu, s, q: stats.gengamma(q**-2, q / s, scale=np.exp(mu + 2 * s / q * np.log(abs(q)))),
    "normal": stats.norm,
    "logistic": stats.logistic,
}


def terms(law):
    for lo, hi in SEEN.fillna({"lo": -np.inf, "hi": np.inf}).to_numpy():
        yield law.logpdf(lo) if lo == hi else law.logsf(lo) if hi == np.inf else np.log(law.cdf(hi) - law.cdf(lo))


def assert_scores(model, x):
    p, columns = len(model.coefficients), model.fixed.columns
    _, out, by_aux = model.likelihood.kernel.evaluate(columns.offset + columns.matrix @ x[:p], x[p:], DERIVATIVES)
    slopes = [(model.loglike(x + step) - model.loglike(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]
    np.testing.assert_allclose(np.append(out[SCORE] @ columns.matrix, by_aux), slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", LAWS)
def test_likelihood_scores_mean_and_new_times(name):
    model = fit("Interval(lo, hi) ~ 1", SEEN, family=AFT(name)).model
    for x in ([1.8, 0.6, 0.7], [2.1, 0.3, -0.6]) if model.likelihood.distribution.logged else ([6.0, 3.0],):
        x = np.array(x[: len(model.parameters)])
        law, eta = LAWS[name](*x), np.full((1, len(SEEN)), x[0])
        np.testing.assert_allclose(model.pointwise(eta, x[None], slice(None))[0], list(terms(law)), rtol=1e-9)
        jacobian = np.log(SEEN.lo[:10]).sum() * model.likelihood.distribution.logged
        assert model.loglike(x) == pytest.approx(sum(terms(law)) + jacobian)
        assert_scores(model, x)
        assert model.predictive.mean(eta, x[None], None, slice(None))[0, 0] == pytest.approx(law.mean())
        for horizon in (3.0, 60.0):
            area = law.expect(lambda t: t, lb=0, ub=horizon) + horizon * law.sf(horizon)
            assert model.likelihood.distribution.restricted_mean(eta, x[None, 1:], horizon, 0)[0, 0] == pytest.approx(
                area, rel=1e-7
            )
        new = model.predictive.simulate(np.full((1, 5000), x[0]), x[None], None, slice(None), np.random.default_rng(1))
        assert stats.kstest(new[0], law.cdf).pvalue > 1e-4


@settings(max_examples=200, deadline=None, derandomize=True, phases=[Phase.generate])
@given(z=st.floats(-6, 6), size=st.floats(-2.5, 0.5), sign=st.sampled_from([-1, 1]))
def test_generalised_gamma_tails(z, size, sign):
    shape = sign * 10**size
    law, value = stats.gamma(shape**-2), np.exp(shape * z) / shape**2
    expected = np.array([law.logcdf(value), law.logsf(value)])[::sign]
    found = np.array(gengamma.tails(z, shape)[:2])
    np.testing.assert_allclose(found[expected > -600], expected[expected > -600], rtol=1e-8, atol=1e-11)
    np.testing.assert_allclose(gengamma.tails(5 * z, 0.0)[1], stats.norm.logsf(5 * z), rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize("name", LAWS)
def test_posterior_matches_quadrature(name):
    logged = name not in ("normal", "logistic")
    axes = (
        [np.linspace(0, 4, 81), np.linspace(-3.5, 1.2, 61)]
        if logged
        else [np.linspace(-4, 17, 81), np.linspace(-0.5, 3, 61)]
    )
    axes = {"exponential": axes[:1], "gengamma": [axes[0], axes[1][::2], np.linspace(-2.7, 3.1, 24)]}.get(name, axes)

    def log_posterior(mu, *rest):
        scale = [np.exp(u) for u in rest[:1]]
        prior = sum(logged * 0.001 * (np.log(s) - s) for s in scale) + sum(-2 * q**2 for q in rest[1:])
        return sum(terms(LAWS[name](mu, *scale, *rest[1:]))) + prior

    bayes = SEED | ({"shapeprior": priors.Normal(sd=0.5), "nmc": 4000} if name == "gengamma" else {})
    draws = fit("Interval(lo, hi) ~ 1", SEEN, family=AFT(name), bayes=bayes).outpost.iloc[:, 2:-2]
    for (parameter, values), exact in zip(draws.items(), quadrature(log_posterior, *axes), strict=True):
        assert_agrees(np.log(values) if parameter == "Scale" else values, *exact)


@pytest.mark.parametrize("name, power", [("weibull", 0), ("normal", 1)])
def test_units_do_not_matter(name, power):
    one, two = (fit("Interval(lo, hi) ~ 1", SEEN * k, family=AFT(name)).model.ml.x[1] for k in (1, 1e-9))
    assert two == pytest.approx(one * 1e-9**power, rel=1e-6)


def test_scale_without_a_posterior():
    current = pd.DataFrame({"lo": [1, 2, 4, 6, *[np.nan] * 4], "hi": [*[np.nan] * 4, 3, 5, 7, 8]})
    with pytest.warns(ModelWarning, match="weak half-normal"):
        result = fit("Interval(lo, hi) ~ 1", current, family=AFT("normal"), bayes=SEED)
    assert "HalfNormal" in result.tables["ParmPrior"].loc["Scale", "Prior"]
    with pytest.raises(ModelError, match="keep Scale finite"):
        fit("Interval(lo, hi) ~ 1", current, family=AFT("normal"), bayes=dict(scaleprior="improper"))
    for data in ({"lo": [3, 3, 3, 1], "hi": [3, 3, 3, np.nan]}, {"lo": [1, 2, 3], "hi": [4, 5, 6]}):
        with pytest.raises(ModelError, match="goes to 0"):
            fit("Interval(lo, hi) ~ 1", data, family="weibull", bayes=SEED)


def two_steps(beta, early, late):
    """The log likelihood of STEPS, cut at 3, from the log hazards."""
    total = 0.0
    for s, t, e, x in STEPS.to_numpy():
        exposure = np.exp(early) * max(min(t, 3) - s, 0) + np.exp(late) * max(t - max(s, 3), 0)
        total = total + e * (beta * x + (early if t < 3 else late)) - np.exp(beta * x) * exposure
    return total


NAMES = ["Lambda2", "Lambda1"]
JOINT = priors.Normal(pd.Series([-1.0, -2.5], NAMES), cov=pd.DataFrame([[0.3, 0.1], [0.1, 0.2]], NAMES, NAMES))


def joint(a, b):
    return stats.multivariate_normal(JOINT.mean, JOINT.cov).pdf(np.stack(np.broadcast_arrays(b, a), -1))[None]


@pytest.mark.parametrize(
    "prior, log_prior",
    [
        (None, lambda a, b: 0),
        (priors.Gamma(shape=2, rate=8), lambda a, b: 2 * (a + b) - 8 * (np.exp(a) + np.exp(b))),
        (priors.ARGamma(shape=3, rate=4), lambda a, b: 3 * a - 4 * np.exp(a) + 3 * (b - a) - 4 * np.exp(b - a)),
        ({"Lambda2": priors.Normal(-1, sd=0.5)}, lambda a, b: -2 * (b + 1) ** 2),
        (JOINT, lambda a, b: np.log(joint(a, b))),
        (
            priors.Mixture([JOINT, priors.Normal(-2, sd=1)]),
            lambda a, b: np.log(joint(a, b) + stats.norm.pdf(a + 2) * stats.norm.pdf(b + 2)),
        ),
    ],
)
def test_piecewise_posterior_matches_quadrature(prior, log_prior):
    draws = fit("Surv(s, t, e) ~ x", STEPS, family=Piecewise([3]), bayes=dict(seed=1, hazardprior=prior)).outpost
    axes = np.linspace(-4, 6, 61), np.linspace(-10, 1.5, 71), np.linspace(-8, 1.5, 71)
    exact = quadrature(lambda beta, a, b: two_steps(beta, a, b) + log_prior(a, b), *axes)
    for values, moments in zip((draws.x, np.log(draws.Lambda1), np.log(draws.Lambda2)), exact):
        assert_agrees(values, *moments)


def test_piecewise_terms_scores_and_new_times_with_strata_and_late_entry():
    data = VETERAN.assign(s=VETERAN.time // 4, w=VETERAN.age / 60)
    result = fit("Surv(s, time, status) ~ scale(karno) + strata(trt)", data, family=Piecewise(5), weight="w")
    model, partition = result.model, result.tables["Partition"]
    x, rows, every = 1.3 * model.ml.x[None], model.design.rows(), slice(None)
    eta = model.predictive.linear_predictor(x, rows, every)
    assert model.pointwise(eta, x, every).sum() == pytest.approx(model.loglike(x[0]))
    assert_scores(model, x[0])
    assert partition.index[5] == "Lambda1[test]" and partition[["N", "Events"]].sum().tolist() == [137, 128]
    assert partition["Exposure"].sum() == pytest.approx(data.w @ (data.time - data.s))
    new = model.predictive.simulate(np.tile(eta, (20, 1)), np.tile(x, (20, 1)), rows, every, np.random.default_rng(1))
    entry = model.likelihood.distribution.log_survival(
        eta, model.predictive.aux(x), data.s.to_numpy(), model.likelihood.strata
    )
    spent = [
        entry - model.likelihood.distribution.log_survival(eta, model.predictive.aux(x), times, model.likelihood.strata)
        for times in new
    ]
    assert stats.kstest(np.ravel(spent), "expon").pvalue > 1e-4


def test_an_empty_interval_needs_a_proper_prior():
    family = Piecewise([3, 10, 20])
    table = fit("Surv(t, e) ~ 1", STEPS, family=family).tables["ParameterEstimates"]
    np.testing.assert_allclose(table["Estimate"], [3 / 32.5, 6 / 28, 0, np.nan], rtol=1e-6)
    for prior in (None, "gamma"):
        with pytest.raises(ModelError, match=r"no event in the interval of Lambda3 on \[10, 20\)"):
            fit("Surv(t, e) ~ 1", STEPS, family=family, bayes=dict(hazardprior=prior))
    draws = fit("Surv(t, e) ~ 1", STEPS, family=family, bayes=dict(seed=1, hazardprior=priors.Gamma(shape=2, rate=3)))
    assert errors_off(draws.outpost.Lambda3, 2 / 5) < 4.5 and errors_off(draws.outpost.Lambda4, 2 / 3) < 4.5


def test_hazards_with_a_prior_hold_an_arm_that_has_every_event():
    data = STEPS.assign(e=STEPS.e * STEPS.x)
    with pytest.raises(ModelError, match=r"x: .*monotone"):
        fit("Surv(t, e) ~ x", data, family=Piecewise(2), bayes=SEED)
    assert fit(
        "Surv(t, e) ~ x", data, family=Piecewise(2), bayes=dict(seed=1, hazardprior=priors.Normal(-2, sd=1))
    ).converged


@pytest.mark.parametrize(
    "formula, family, bayes, message",
    [
        ("Surv(t, e * x) ~ x", "weibull", {}, "all censored on one side"),
        ("Surv(t - 1, e) ~ x", "weibull", {}, "must be positive"),
        ("Surv(s, t, e) ~ x", "weibull", {}, "Interval"),
        ("Interval(t, s + 1) ~ x", "lognormal", {}, "at most"),
        ("Interval(t, t * np.nan) ~ x", "lognormal", {}, "every row is right-censored"),
        ("Interval(s, t) ~ x", "piecewise", {}, "accelerated"),
        ("Surv(t, e) ~ x", "gengamma", {"shapeprior": priors.Uniform()}, "proper"),
        ("Surv(t, e) ~ x", "exponential", {"scaleprior": "gamma"}, "no parameter"),
        ("Surv(t, e) ~ I(x + 5000)", Piecewise(2), {}, "Centre"),
        ("Surv(t, e) ~ x", Piecewise(2), {"hazardprior": JOINT.mean.to_dict()}, "takes a prior"),
        ("Surv(t, e) ~ x", Piecewise(1), {"hazardprior": JOINT}, "Lambda2"),
        ("Surv(t, e) ~ x", Piecewise(2), {"hazardprior": "uniform"}, "may give no posterior"),
        ("Surv(t, e + (t > 10)) ~ x", Piecewise([12]), {}, "no time at risk"),
        ("Surv(t, e) ~ x", Piecewise(10**9), {}, "the limit is"),
    ],
)
def test_bad_input(formula, family, bayes, message):
    with pytest.raises(ModelError, match=message):
        fit(formula, STEPS, family=family, bayes=bayes)


@pytest.mark.parametrize("intervals", [0, 2.5, [3, 2], [-1], [np.nan], ["a"]])
def test_bad_intervals(intervals):
    with pytest.raises(ModelError):
        Piecewise(intervals)


def test_a_cut_on_which_events_are_heaped_is_refused():
    data = VETERAN.assign(month=np.ceil(VETERAN.time / 30))
    with pytest.raises(ModelError, match=r"heaped on the cut at 1, 3\..*such as at 1\.5, 3\.5"):
        fit("Surv(month, status) ~ trt", data, family=Piecewise([1, 3]))
    assert (
        len(fit("Surv(time, status) ~ trt", VETERAN, family=Piecewise([8.5, 30, 90])).model.likelihood.parameters) == 4
    )


def test_a_new_time_and_its_mean_are_after_the_entry():
    result = fit("Surv(s, t, e) ~ x", STEPS, family=Piecewise([3]), bayes=SEED)
    new, late = {"x": [0], "s": [20.0]}, result.outpost.Lambda2.to_numpy()
    times = result.predict(new, kind="response", draws=True).iloc[:, 0].to_numpy()
    assert stats.kstest((times - 20) * late, "expon").pvalue > 1e-4
    means = result.predict({"x": [0, 0], "s": [20, 30]})["P50"]
    np.testing.assert_allclose(means, np.median(1 / late) + np.array([20, 30]))


@pytest.mark.filterwarnings("ignore:.*(no events|too few distinct)")
@pytest.mark.parametrize("family", ["exponential", "weibull", "lognormal", "piecewise"])
def test_no_events_under_a_proper_prior(family):
    data, axis = STEPS.assign(e=0), np.linspace(-6, 12, 181)
    for bayes in (None, True):
        with pytest.raises(ModelError, match="no event"):
            fit("Surv(t, e) ~ 1", data, family=family, bayes=bayes)
    if family == "piecewise":
        bayes = SEED | {"hazardprior": priors.Gamma(shape=2, rate=3)}
        rate = 3 + data.t.sum()
        assert_agrees(fit("Surv(t, e) ~ 1", data, family=family, bayes=bayes).outpost.Lambda1, 2 / rate, 2**0.5 / rate)
        bayes["coeffprior"] = priors.Normal(sd=1)
        assert "Converged" in str(fit("Surv(t, e) ~ x", data, family=Piecewise([3]), bayes=bayes))
        return
    result = fit("Surv(t, e) ~ 1", data, family=family, bayes=SEED | {"coeffprior": priors.Normal(2, sd=1.5)})

    def log_posterior(mu, *scale):
        prior = -((mu - 2) ** 2) / 4.5 - sum(s**2 / 18 for s in scale)
        return prior + sum(LAWS[family](mu, *scale).logsf(t) for t in data.t)

    axes = [axis] if family == "exponential" else [axis, np.arange(0.025, 15, 0.05)]
    assert_agrees(result.outpost.Intercept, *quadrature(log_posterior, *axes)[0])
    assert "no events" in str(result)
