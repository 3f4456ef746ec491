"""Maximum likelihood with random effects, against R (lme4 1.1.31, glmmTMB 1.1.5, survival) and dense algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayesreg
from bayesreg import ModelWarning, datasets, families, fit
from bayesreg.model.random.marginal import elimination
from bayesreg.model.random.marginal import fit as marginal
from bayesreg.runtime.parallel import one_blas_thread

SLEEP, CBPP, VETERAN = map(datasets.load, ("sleepstudy", "cbpp", "veteran"))
FRAILTY = "Surv(time, status) ~ karno + (1 | celltype)"


def statistic(result, name):
    return float(result.tables["FitStatistics"].loc[name].iloc[0])


def assert_fit(result, loglike, rows):
    """Each row has an estimate and perhaps its standard error. R's optimisers stop at about four digits."""
    table = result.tables["ParameterEstimates"]
    assert statistic(result, "Log Likelihood") == pytest.approx(loglike, abs=2e-6)
    for name, expected in rows.items():
        found = table.loc[name, ["Estimate", "StdErr"]].tolist()[: len(expected)]
        assert found == pytest.approx(expected, rel=3e-4), name


def test_correlated_slopes():
    # lmer(Reaction ~ Days + (Days | Subject), sleepstudy, REML = FALSE). The errors of the log SDs are glmmTMB's.
    result = fit("Reaction ~ Days + (Days | Subject)", SLEEP)
    rows = {
        "Intercept": (251.405105, 6.632123),
        "Days": (10.467286, 1.502230),
        "Scale": (25.591907, 25.5918 * 0.058926),
    }
    rows |= {"sd(Subject)": (23.77976, 23.7806 * 0.234535), "sd(Days|Subject)": (5.716799, 5.71682 * 0.207645)}
    assert_fit(result, -875.969672, rows | {"cor(Intercept,Days|Subject)": (0.081321, 0.326739 / 1.006658**1.5)})
    assert statistic(result, "AIC") == pytest.approx(1763.93934, abs=1e-4)
    limits = result.tables["ParameterEstimates"][["Lower", "Upper"]]
    np.testing.assert_allclose(limits.loc["sd(Subject)"], np.exp(3.168869 + np.array([-1.96, 1.96]) * 0.234535), 1e-3)
    z = np.arcsinh(0.081596) + np.array([-1.96, 1.96]) * 0.326739 / 1.006658**0.5
    np.testing.assert_allclose(limits.iloc[-1], np.tanh(z), 1e-3)


def test_weights_and_independent_slopes():
    # lmer(Reaction ~ Days + (Days || Subject), sleepstudy[-(1:7), ], weights = 1 + Days %% 3, REML = FALSE)
    data = SLEEP.assign(w=1 + SLEEP.Days % 3)[7:]
    result = fit("Reaction ~ Days + (1 | Subject) + (0 + Days | Subject)", data, weight="w")
    rows = {"Intercept": (249.892713, 7.080579), "Days": (10.538101, 1.570048), "Scale": (30.292363,)}
    assert_fit(result, -830.8077944, rows | {"sd(Subject)": (25.953098,), "sd(Days|Subject)": (6.088249,)})


def test_slopes_crossed_with_intercepts():
    # lmer(Reaction ~ Days + (Days | Subject) + (1 | Days), sleepstudy[0:179 %% 7 != 0, ], REML = FALSE)
    result = fit("Reaction ~ Days + (Days | Subject) + (1 | Days)", SLEEP[np.arange(180) % 7 != 0])
    rows = {"Days": (10.424757, 1.725513), "sd(Days)": (2.206389,), "cor(Intercept,Days|Subject)": (-0.129202,)}
    assert_fit(result, -731.2186854, rows)


# glmmTMB with the same formula, data and family. Its SDs' errors are on the log scale.
LAPLACE = {
    "logit": (
        ("incidence/size ~ C(period) + (1 | herd)", CBPP, dict(family="binomial")), -92.0262819,
        {"Intercept": (-1.398532, 0.232472), "C(period)[T.4]": (-1.580314, 0.427437),
         "sd(herd)": (0.642262, 0.642262 * 0.278021)},
    ),
    "cloglog, whose observed information is not Fisher's": (
        ("incidence/size ~ period + (1 | herd)", CBPP, dict(family="binomial", link="cloglog")), -92.9600736,
        {"period": (-0.525645, 0.115762), "sd(herd)": (0.604293, 0.604293 * 0.269235)},
    ),
    "crossed": (
        ("incidence/size ~ (1 | herd) + (1 | period)", CBPP, dict(family="binomial", link="probit")), -97.5148391,
        {"Intercept": (-1.296680, 0.185757), "sd(herd)": (np.exp(-1.014109),), "sd(period)": (np.exp(-1.249332),)},
    ),
    "slopes": (
        ("incidence/size ~ period + (period | herd)", CBPP, dict(family="binomial")), -92.0876181,
        {"period": (-0.602426, 0.176231), "sd(period|herd)": (0.341679,), "cor(Intercept,period|herd)": (-0.86190,)},
    ),
    "nbinom2": (
        ("incidence ~ period + offset(log(size)) + (1 | herd)", CBPP, dict(family="negbin")), -88.3368662,
        {"period": (-0.524107, 0.145575), "Dispersion": (np.exp(-0.750898), np.exp(-0.750898) * 0.615272)},
    ),
    "poisson, ziformula = ~1": (
        ("incidence ~ period + offset(log(size)) + (1 | herd)", CBPP, dict(family="zip")), -88.406188,
        {"period": (-0.497238, 0.128832), "ZeroProb": (special.expit(-2.125174),), "sd(herd)": (0.495248,)},
    ),
    "Gamma": (
        ("Reaction ~ Days + (Days | Subject)", SLEEP, dict(family="gamma", link="log")), -866.018343,
        {"Days": (0.03384996, 0.00462856), "Scale": (np.exp(5.030250),), "sd(Subject)": (0.100858,)},
    ),
    "poisson on survSplit's rows, less the events' log exposures": (
        (FRAILTY, VETERAN, dict(family=families.Piecewise([30.5, 120.5]))), -722.1911338,
        {"karno": (-0.0303727, 0.0050811), "Lambda2": (np.exp(-2.890839),), "sd(celltype)": (np.exp(-1.055617),)},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", LAPLACE)
def test_laplace_against_glmmtmb(name):
    (formula, data, arguments), loglike, rows = LAPLACE[name]
    assert_fit(fit(formula, data, **arguments), loglike, rows)


def test_a_gamma_frailty_against_coxph():
    # The highest I-likelihood of coxph(Surv(time, status) ~ karno + frailty(celltype, theta = t), ties = "breslow")
    result = fit(FRAILTY, VETERAN, family=families.Cox(ties="breslow", frailty="gamma"))
    assert_fit(result, -481.900495, {"karno": (-0.03136735,), "sd(celltype)": (0.351310,)})


def test_a_gamma_frailty_in_closed_form():
    def loglike(x):
        risk, shape = np.exp(x[0] * VETERAN.karno + x[1]), np.exp(-2 * x[2])
        events, exposure = (v.groupby(VETERAN.celltype).sum() for v in (VETERAN.status, risk * VETERAN.time))
        mixed = special.gammaln(shape + events) - (shape + events) * np.log(shape + exposure)
        return VETERAN.status @ np.log(risk) + np.sum(mixed + shape * np.log(shape) - special.gammaln(shape))

    best = optimize.minimize(lambda x: -loglike(x), [-0.03, -3, -1], method="Nelder-Mead", tol=1e-8)
    result = fit(FRAILTY, VETERAN, family=families.Piecewise(1, frailty="gamma"))
    assert_fit(result, -best.fun, {"karno": (best.x[0],), "sd(celltype)": (np.exp(best.x[2]),)})


def dense(model, x):
    """Z, and the covariance of the effects, at the printed parameters x."""
    covariance = np.zeros((model.width - len(x),) * 2)
    for factor in model.random.factors:
        lower, sd = np.where(np.tril(factor.places >= 0, -1), x[factor.places], 0), x[np.diag(factor.places)]
        own = slice(factor.start - len(x), factor.start - len(x) + factor.size)
        one = (lower + lower.T + np.eye(len(sd))) * np.outer(sd, sd)
        covariance[own, own] = np.kron(np.eye(len(factor.levels)), one)
    return np.hstack([factor.indicator().toarray() for factor in model.random.factors]), covariance


def assert_highest(loglike, model):
    """The fit's log likelihood is this function's, which is level there."""
    x, errors = model.ml.x[: len(model.parameters)], np.sqrt(np.diag(model.ml.covariance))
    assert model.ml.loglike == pytest.approx(loglike(x), abs=1e-5)
    for step in np.diag(errors / 200):
        assert abs(loglike(x + step) - loglike(x - step)) * 100 < 5e-3


def choices():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"set": np.arange(900) // 3, "who": np.arange(900) // 150, "brand": rng.integers(4, size=900)})
    data["x"], data["z"] = rng.normal(size=(2, 900))
    tastes = rng.normal(size=(2, 6))[:, data.who]
    utility = (1 + tastes[0]) * data.x + tastes[1] * data.z + 0.5 * data.brand + rng.gumbel(size=900)
    return data.assign(y=utility == utility.groupby(data.set).transform("max"))


@pytest.mark.parametrize(
    ("formula", "data", "family"),
    [
        (FRAILTY, VETERAN, "weibull"),
        (FRAILTY, VETERAN, "cox"),
        ("y ~ x + z + (0 + x + z | who)", choices(), families.Choice(set="set")),
        ("y ~ x + (0 + x + z | who) + (1 | brand)", choices(), families.Choice(set="set")),
    ],
)
def test_laplace_by_brute_force(formula, data, family):
    model = fit(formula, data, family=family).model
    p, count = len(model.coefficients), len(model.parameters)

    def loglike(x):
        z, covariance = dense(model, x)
        precision, b = np.linalg.inv(covariance), model.ml.x[count:]

        def score(b):
            eta = model.fixed.columns.offset + model.fixed.columns.matrix @ x[:p] + z @ b
            return z.T @ model.likelihood.kernel.evaluate(eta, x[p : model.random.first], 1)[1][0] - precision @ b

        for _ in range(4):
            information = np.array([score(b - step) - score(b + step) for step in 1e-5 * np.eye(len(b))]) / 2e-5
            b = b + np.linalg.solve(information, score(b))
        return model.loglike(np.append(x, b)) - (b @ precision @ b + np.linalg.slogdet(covariance @ information)[1]) / 2

    assert_highest(loglike, model)


@pytest.mark.parametrize(
    "terms", ["(x | a) + (1 | b) + (1 | c)", "(x | a) + (x | b) + (1 | c) + (x | d)", "(1 | a) + (x | d) + (1 | e)"]
)
@pytest.mark.parametrize("dense_border", [0, 2])
@one_blas_thread()
def test_elimination_against_the_normal_density(terms, dense_border, monkeypatch):
    """a is nested in b, and b in c. a is nested in d too, and e is crossed with everything."""
    monkeypatch.setattr(elimination, "DENSE_BORDER", dense_border)
    monkeypatch.setattr(elimination, "CHUNK", 50)
    rng, a = np.random.default_rng(3), np.arange(240) // 4
    data = pd.DataFrame({"a": a, "b": a // 3, "c": a // 12, "d": a % 11, "e": rng.integers(5, size=240)})
    data["x"], data["y"] = rng.normal(size=(2, 240))
    for name in "abcde":
        intercept, slope = rng.normal(size=(2, 60))[:, data[name]]
        data["y"] += 2 * intercept + slope * data.x * (f"x | {name}" in terms)
    model = fit(f"y ~ x + {terms}", data).model

    def loglike(x):
        z, covariance = dense(model, x)
        root = np.linalg.cholesky(z @ covariance @ z.T + x[2] * np.eye(240))
        residual = np.linalg.solve(root, data.y.to_numpy()[model.likelihood.rows] - model.fixed.columns.matrix @ x[:2])
        return stats.norm.logpdf(residual).sum() - np.log(np.diag(root)).sum()

    assert_highest(loglike, model)


def test_frequencies_and_pooled_rows_are_repeated_rows():
    data = SLEEP.assign(late=SLEEP.Days > 4, n=1 + SLEEP.Days % 2)
    counted = fit("Reaction ~ late + (1 | Subject)", data, freq="n")
    repeated = data.loc[data.index.repeat(data.n)].assign(tiny=lambda d: 1e-11 * np.arange(len(d)))
    apart = fit("Reaction ~ late + offset(tiny) + (1 | Subject)", repeated)
    for name in ("ParameterEstimates", "FitStatistics"):
        pd.testing.assert_frame_equal(counted.tables[name], apart.tables[name], rtol=1e-3)


def test_known_errors_with_two_maxima():
    """The precise studies agree, which makes a maximum at an SD of 0, but the others are far apart."""
    y, s = np.array([0, 0.001, -0.001, 40, -35, 50, -45, 30, -60]), np.repeat([0.01, 5], [3, 6])
    result = fit("y ~ 1 + (1 | study)", dict(y=y, s=s, study=np.arange(9)), se="s")

    def loglike(sd):
        return stats.norm.logpdf(y, np.average(y, weights=1 / (s**2 + sd**2)), np.hypot(s, sd)).sum()

    best = optimize.minimize_scalar(lambda sd: -loglike(sd), bounds=(5, 100))
    assert loglike(0.001) < loglike(0) < -best.fun
    assert_fit(result, -best.fun, {"sd(study)": (best.x,)})


def test_a_known_error_that_is_nearly_zero():
    y, s = np.array([3.0, -20, 14, 31, -9]), np.array([1e-7, 1, 2, 3, 1e-6])
    sd, weights = 1.0, np.ones(5)
    for _ in range(100):  # The likelihood equation, as a fixed point.
        weights = 1 / (s**2 + sd**2)
        sd = np.average((y - np.average(y, weights=weights)) ** 2 - s**2, weights=weights**2) ** 0.5
    mean = np.average(y, weights=weights)
    result = fit("y ~ 1 + (1 | study)", dict(y=y, s=s, study=np.arange(5)), se="s")
    rows = {"Intercept": (mean, weights.sum() ** -0.5), "sd(study)": (sd,)}
    assert_fit(result, stats.norm.logpdf(y, mean, weights**-0.5).sum(), rows)


def test_units_and_origins_do_not_matter():
    moved = SLEEP.assign(Reaction=1e-8 * (SLEEP.Reaction + 1e6), Days=1e5 * (SLEEP.Days + 2000))
    rows = {"Days": (10.467286e-13, 1.502230e-13), "sd(Days|Subject)": (5.716799e-13,)}
    table = fit("Reaction ~ Days + (Days | Subject)", moved).tables["ParameterEstimates"]
    for name, expected in rows.items():
        np.testing.assert_allclose(table.loc[name, ["Estimate", "StdErr"]][: len(expected)], expected, 1e-4)


@pytest.mark.parametrize("ratio", [1e-4, 1, 1e4])
def test_a_balanced_layout_in_closed_form(ratio):
    rng = np.random.default_rng(1)
    noise, effects = rng.normal(size=(12, 5)), rng.normal(size=12)
    y = noise - noise.mean(axis=1, keepdims=True) + (ratio + 1) * effects[:, None]
    within = y.var(axis=1, ddof=1).mean()
    table = fit("y ~ (1 | g)", dict(y=y.ravel(), g=np.arange(60) // 5)).tables["ParameterEstimates"]
    np.testing.assert_allclose(table.Estimate[1:] ** 2, [within, y.mean(axis=1).var() - within / 5], 1e-4)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_data_that_fix_each_effect(family):
    """The effects are then a normal sample, whose mean and SD have the textbook estimates and errors."""
    rng = np.random.default_rng(1)
    mean = np.exp(14 + 0.7 * rng.normal(size=(20, 1))) * np.ones(15)
    y = rng.poisson(mean) if family == "poisson" else mean * np.exp(1e-3 * rng.normal(size=mean.shape))
    result = fit("y ~ (1 | g)", dict(y=y.ravel(), g=np.arange(300) // 15), family=family, link="log")
    effects = np.log(y.mean(axis=1))
    expected = [[effects.mean(), effects.std() / 20**0.5], [effects.std(), effects.std() / 40**0.5]]
    found = result.tables["ParameterEstimates"].loc[["Intercept", "sd(g)"], ["Estimate", "StdErr"]]
    np.testing.assert_allclose(found, expected, 1e-3)


def test_a_group_of_zeros_takes_its_higher_mode():
    """From an effect of 0 the zeros all look extra, but a very low mean explains them much better."""
    rng = np.random.default_rng(1)
    y = rng.poisson(np.exp(3 + 1.5 * rng.normal(size=(20, 1))), (20, 12)) * (rng.random((20, 12)) > 0.2)
    y[0] = 0
    result = fit("y ~ (1 | g)", dict(y=y.ravel(), g=np.arange(240) // 12), family="zip")
    intercept, extra, sd = result.tables["ParameterEstimates"].Estimate
    b = np.linspace(-10, 10, 2001)
    heights = 12 * np.log(extra + (1 - extra) * np.exp(-np.exp(intercept + b))) - (b / sd) ** 2 / 2
    assert result.model.ml.x[3] == pytest.approx(b[heights.argmax()], abs=0.01) and heights.argmax() < 700


def test_an_sd_of_zero():
    # glmmTMB(cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, family = betabinomial)
    with pytest.warns(ModelWarning, match=r"on the boundary: sd\(herd\) is 0"):
        result = fit("incidence/size ~ period + (1 | herd)", CBPP, family="betabinomial")
    assert_fit(result, -88.8105154, {"period": (-0.540221, 0.164057), "Dispersion": (np.exp(-2.320714),)})
    row = result.tables["ParameterEstimates"].loc["sd(herd)"]
    assert row.Estimate == 0 and row[["StdErr", "Lower", "Upper"]].isna().all()


def test_a_correlation_of_one_and_a_start_beside_it():
    rng = np.random.default_rng(1)
    x, noise = np.array([-1.0, 0, 1]), rng.normal(size=(10, 1)) * [1, -2, 1]
    data = dict(y=(3 * rng.normal(size=(10, 1)) * (2 + x) + noise).ravel(), x=np.tile(x, 10), g=np.arange(30) // 3)
    with pytest.warns(ModelWarning, match=r"cor\(Intercept,x\|g\) is 1\."):
        result = fit("y ~ x + (x | g)", data)
    table = result.tables["ParameterEstimates"]
    assert table.Estimate.iloc[-1] == 1 and table.StdErr.isna().tolist() == [False] * 5 + [True]
    assert table.Estimate["sd(g)"] == pytest.approx(2 * table.Estimate["sd(x|g)"])
    assert list(result.model.ml_values()) == ["Intercept", "x", "Dispersion", "sd(g)", "sd(x|g)"]


def test_a_dispersion_of_zero_leaves_the_simpler_family():
    rng = np.random.default_rng(1)
    data = dict(y=rng.binomial(12, special.expit(rng.normal(size=15)).repeat(6)), g=np.arange(90) // 6)
    with pytest.warns(ModelWarning, match="Dispersion is 0"):
        table = fit("y ~ (1 | g)", data, family="negbin").tables["ParameterEstimates"]
    simpler = fit("y ~ (1 | g)", data, family="poisson").tables["ParameterEstimates"]
    assert table.Estimate["Dispersion"] == 0
    pd.testing.assert_frame_equal(table.drop("Dispersion"), simpler, rtol=1e-3)


SMALL = pd.DataFrame({"x": np.arange(12.0), "g": np.arange(12) % 4, "row": np.arange(12), "y": np.cos(np.arange(12))})


@pytest.mark.parametrize(
    ("formula", "data", "family", "reason"),
    [
        ("y ~ x + (1 | g)", SMALL.assign(y=SMALL.x > 5), "binomial", "separated"),
        ("y ~ x + (1 | g)", SMALL.assign(y=SMALL.g % 2), "binomial", "never varies within a level of g"),
        ("y ~ x + (1 | row)", SMALL, "normal", "row and the residuals cannot be told apart"),
        ("y ~ (1 | g)", SMALL.assign(y=SMALL.g**2), "normal", "did not converge"),
        ("y ~ (x | g)", SMALL[:8].assign(x=SMALL.x // 4), "normal", "g and the residuals cannot be told apart"),
        ("y ~ (x | g)", SMALL.assign(y=SMALL.row, x=SMALL.g % 2), "poisson", "variances of g cannot be told apart"),
        ("Surv(y, x) ~ (1 | row)", SMALL.assign(y=SMALL.y + 2, x=1), "lognormal", "do not determine every parameter"),
        (FRAILTY, VETERAN, families.AFT("weibull", frailty="gamma"), "only for one group, in a Cox"),
    ],
)
def test_no_fit_gives_the_reason_and_no_numbers(formula, data, family, reason):
    with pytest.warns(ModelWarning, match=reason):
        result = fit(formula, data, family=family)
    assert reason in result.model.ml_report.doubt
    assert not len(result.tables.get("ParameterEstimates", ())) and "There is no maximum likelihood fit" in str(result)


def test_past_a_limit_there_is_no_fit(monkeypatch):
    monkeypatch.setattr(marginal, "MOST_COUPLED", 3)
    monkeypatch.setattr(marginal, "MOST_CROSSED", 3)
    with pytest.warns(ModelWarning, match="ties all 4 random effects together"):
        fit(FRAILTY, VETERAN, family="cox")
    with pytest.warns(ModelWarning, match="10 effects beside those of Subject"):
        fit("Reaction ~ (1 | Subject) + (1 | Days)", SLEEP)


@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
@pytest.mark.parametrize("formula", ["Reaction ~ Days + (Days | Subject)", "Reaction ~ (1 | Subject:Days)"])
def test_saving_with_a_fit_and_without(formula, tmp_path):
    result = fit(formula, SLEEP)
    result.save(tmp_path / "fit.bayesreg")
    loaded = bayesreg.load(tmp_path / "fit.bayesreg")
    assert str(loaded) == str(result)
    np.testing.assert_allclose(loaded.model.ml.x, result.model.ml.x)


def test_a_bayesian_fit_waits_until_the_table_is_wanted(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(marginal, "Search", None)
        result = fit("Reaction ~ Days + (1 | Subject)", SLEEP, bayes=dict(seed=1))
        assert result.converged and len(result.tables["PostSummaries"]) == 4
    estimates = result.tables["ParameterEstimates"].Estimate
    started = fit("Reaction ~ Days + (1 | Subject)", SLEEP, bayes=dict(seed=1, initialmle=True))
    start = started.tables["InitialValues"]["Chain 1"]
    np.testing.assert_allclose(start[["Days", "sd(Subject)"]], estimates[["Days", "sd(Subject)"]], 1e-6)
