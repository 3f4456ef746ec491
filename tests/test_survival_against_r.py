"""Maximum likelihood against R's survival package, whose ties="exact" is SAS's "discrete"."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesreg import fit
from bayesreg.families import AFT, Cox, Piecewise
from bayesreg.inference.survival.kaplan_meier import kaplan_meier
from bayesreg.likelihoods.survival.baseline import Baseline, Start

# The data, formula, family and weight; then R's estimates, standard errors and log likelihood.
CASES = [
    # coxph(Surv(futime, fustat) ~ age + rx, ovarian, ties="breslow")
    ("ovarian", "Surv(futime, fustat) ~ age + rx", Cox(), None,
     [0.1473266, -0.803973], [0.04614705, 0.6320494], -27.0419),
    # coxph(Surv(time, status) ~ x, aml, ties="exact")
    ("aml", "Surv(time, status) ~ x", Cox("discrete"), None,
     [0.9217609], [0.5162484], -38.96355),
    # coxph(Surv(time, status) ~ sex + disease, kidney, ties="efron", weights=age/40, robust=FALSE)
    ("kidney", "Surv(time, status) ~ sex + disease", Cox("efron"), "w",
     [-1.298869, 0.174721, 0.4175562, -1.065631], [0.3550572, 0.3752874, 0.3359324, 0.5548875], -201.0037),
    # coxph(Surv(time, status) ~ age + sex + strata(disease), kidney, ties="exact")
    ("kidney", "Surv(time, status) ~ age + sex + strata(disease)", Cox("discrete"), None,
     [0.007275644, -1.508397], [0.01200882, 0.3705411], -110.3896),
    # coxph(Surv(start, stop, event) ~ age + transplant + strata(surgery), heart, ties="efron")
    ("heart", "Surv(start, stop, event) ~ age + transplant + strata(surgery)", Cox("efron"), None,
     [0.03031744, 0.00393456], [0.01385448, 0.3104246], -267.6203),
    # coxph(Surv(start, stop, event) ~ transplant + offset(age/30), heart, ties="breslow")
    ("heart", "(start, stop)*event(0) ~ transplant + offset(age/30)", Cox(), None,
     [-0.01537641], [0.3075043], -295.7595),
    # coxph(Surv(time, status) ~ age + sex + ph.ecog, lung, ties="efron")
    ("lung", "time*status(1) ~ age + sex + `ph.ecog`", Cox("efron"), None,
     [0.01106676, -0.5526124, 0.4637285], [0.009267411, 0.1677391, 0.1135773], -729.2301),
    # coxph(Surv(tstart, tstop, status) ~ treat + age + strata(enum), cgd, ties="efron")
    ("cgd", "Surv(tstart, tstop, status) ~ treat + age + strata(enum)", Cox("efron"), None,
     [-0.9037629, -0.02598991], [0.2821929, 0.0135515], -245.1876),
    # survreg(Surv(futime, fustat) ~ age + rx, ovarian, dist="weibull")
    ("ovarian", "Surv(futime, fustat) ~ age + rx", AFT("weibull"), None,
     [10.46262, -0.07909537, 0.5672756, 0.5506398], [1.442705, 0.01978718, 0.3403256, 0.1295242], -88.76171),
    # survreg(Surv(time, status) ~ x, aml, dist="exponential")
    ("aml", "Surv(time, status) ~ x", AFT("exponential"), None,
     [4.101462, -0.9580938], [0.3779645, 0.4834938], -81.28729),
    # survreg(Surv(time, status) ~ sex, kidney, dist="lognormal", weights=age/40)
    ("kidney", "Surv(time, status) ~ sex", AFT("lognormal"), "w",
     [2.033614, 1.247103, 1.19142], [0.5635966, 0.3171417, 0.1042796], -358.0763),
    # survreg(Surv(time, status) ~ age + sex, kidney, dist="loglogistic")
    ("kidney", "Surv(time, status) ~ age + sex", AFT("loglogistic"), None,
     [1.849953, -0.007209879, 1.552924, 0.6793497], [0.6646752, 0.009323231, 0.326617, 0.07200191], -332.7175),
    # survreg(Surv(durable, durable > 0, type="left") ~ age + quant, tobin, dist="gaussian")
    ("tobin", "Interval(lower, durable) ~ age + quant", AFT("normal"), None,
     [15.14487, -0.1290593, -0.04554166, 5.57254], [16.07945, 0.2185836, 0.05825412, 1.729286], -28.94013),
    # survreg(Surv(durable, durable > 0, type="left") ~ age + quant, tobin, dist="logistic")
    ("tobin", "Interval(lower, durable) ~ age + quant", AFT("logistic"), None,
     [11.29786, -0.1241486, -0.02976472, 3.197118], [16.2231, 0.1935054, 0.06044352, 1.087614], -29.23256),
    # survreg(Surv(replace(lower, lower == 0, NA), upper, type="interval2") ~ sex, kidney), bounds as in `read`
    ("kidney", "Interval(lower, upper) ~ sex", AFT("weibull"), None,
     [2.907209, 1.048922, 1.256643], [0.6782108, 0.3765095, 0.1517251], -137.0763),
]  # fmt: skip


def read(name):
    data = pd.read_csv(Path(__file__).parent / "survival_data" / f"{name}.csv")
    if name == "kidney":
        month, disease = data.time // 30 * 30, pd.Categorical(data.disease, ["Other", "GN", "AN", "PKD"])
        return data.assign(w=data.age / 40, disease=disease, lower=month, upper=(month + 30).where(data.status == 1))
    return data.assign(lower=data.durable.where(data.durable > 0)) if name == "tobin" else data


@pytest.mark.parametrize("name, formula, family, weight, estimates, errors, loglike", CASES)
def test_estimates_errors_and_likelihood(name, formula, family, weight, estimates, errors, loglike):
    result = fit(formula, read(name), family=family, weight=weight)
    table, model = result.tables["ParameterEstimates"].iloc[: len(estimates)], result.model
    np.testing.assert_allclose(table[["Estimate", "StdErr"]].T, [estimates, errors], rtol=2e-5)
    own, x, every = model.ml.loglike, model.ml.x[None], slice(None)
    if isinstance(family, AFT):  # R's is the density of time, and SAS's that of log time.
        own = model.pointwise(model.predictive.linear_predictor(x, model.design.rows(), every), x, every).sum()
    assert own == pytest.approx(loglike, abs=1e-4)


def test_piecewise_is_a_poisson_model():
    # glm(status ~ 0 + age + sex + factor(k) + offset(log(time - tstart)), poisson,
    #     survSplit(Surv(time, status) ~ ., kidney, cut=c(20.5, 100.5), episode="k")), with exp() of the last three
    estimates = [0.003411057, -0.8854971, 0.03757334, 0.03481948, 0.02628792]
    errors = [0.009384013, 0.2895197, 0.02702543, 0.02563701, 0.01843488]
    result = fit("Surv(time, status) ~ age + sex", read("kidney"), family=Piecewise([20.5, 100.5]))
    np.testing.assert_allclose(result.tables["ParameterEstimates"][["Estimate", "StdErr"]].T, [estimates, errors], 2e-5)


def test_baseline_hazard_and_kaplan_meier():
    model = fit("Surv(time, status) ~ x", read("aml"), family=Cox("efron")).model
    times, alive = kaplan_meier(model.likelihood.times, np.ones(model.size))
    at = np.searchsorted(times, [10, 30], side="right")
    # summary(survfit(Surv(time, status) ~ 1, aml), times=c(10, 30))$surv
    np.testing.assert_allclose(alive[at - 1], [0.7826087, 0.4416839], rtol=1e-6)
    eta = np.tile(model.design.matrix[:, 1] * model.ml.x, (40_000, 1))
    (path,) = Baseline(model.likelihood).draw(eta, [Start(0, -np.inf)], np.random.default_rng(1))
    hazard = np.exp(path.at(times[at - 1]).log_cumulative)
    # summary(survfit(coxph(Surv(time, status) ~ x, aml), data.frame(x="Maintained")), times=c(10, 30))$cumhaz
    assert (np.abs(hazard.mean(axis=0) - [0.140324069, 0.469223498]) < 4.5 * hazard.std(axis=0) / 200).all()


def test_kaplan_meier_with_weights_and_late_entry():
    model = fit("Surv(start, stop, event) ~ age", read("heart"), family="cox").model
    times, alive = kaplan_meier(model.likelihood.times, read("heart").surgery.to_numpy() + 0.5)
    # summary(survfit(Surv(start, stop, event) ~ 1, heart, weights=surgery + 0.5), times=c(1, 16, 100, 1000))$surv
    expected = [0.977777778, 0.8441912, 0.567359652, 0.226955926]
    np.testing.assert_allclose(alive[np.searchsorted(times, [1, 16, 100, 1000], "right") - 1], expected, rtol=1e-7)
