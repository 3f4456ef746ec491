"""Posteriors with random effects against exact answers, and the priors and input that are refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import agrees, assert_agrees, quadrature, value

from bayesreg import ModelError, ModelWarning, datasets, families, fit, priors
from bayesreg.inference.compare.evidence import log_marginal

SCHOOLS, SLEEP, CBPP = map(datasets.load, ("schools", "sleepstudy", "cbpp"))
BUGS = priors.Gamma(shape=0.001, rate=0.001, on="precision")


def schools(data=SCHOOLS, **bayes):
    return fit("y ~ 1 + (1 | school)", data, se="s", bayes=dict(seed=1) | bayes)


def sleep(formula="Reaction ~ Days + (Days | Subject)", data=SLEEP, **bayes):
    return fit(formula, data, bayes=dict(seed=1, nmc=4000, nbi=200) | bayes)


def schools_exactly(log_prior):
    """The mean and SD of log sd(school), whose log prior is given, with the mean integrated out."""

    def log_density(t):
        w = 1 / (np.exp(2 * t)[:, None] + SCHOOLS.s.to_numpy() ** 2)
        residual = SCHOOLS.y.to_numpy() - (w @ SCHOOLS.y.to_numpy() / w.sum(1))[:, None]
        return 0.5 * (np.log(w) - w * residual**2).sum(1) - 0.5 * np.log(w.sum(1)) + log_prior(t)

    return quadrature(log_density, np.linspace(-16, np.log(1000), 8000))[0]


@pytest.mark.filterwarnings("ignore:The gamma prior")
@pytest.mark.parametrize(
    "prior, log_prior",
    [
        (priors.Uniform(lower=0, upper=1000), lambda t: t),
        (BUGS, lambda t: -0.002 * t - 0.001 * np.exp(-2 * t)),
        (priors.HalfCauchy(scale=5), lambda t: t - np.log1p(np.exp(2 * t) / 25)),
        (priors.Exponential(rate=0.01, on="variance"), lambda t: 2 * t - 0.01 * np.exp(2 * t)),
    ],
)
def test_eight_schools(prior, log_prior):
    result = schools(groupprior=prior)
    draws = np.log(result.outpost["sd(school)"])
    assert_agrees(draws, *schools_exactly(log_prior))
    assert result.converged and not agrees(draws, *schools_exactly(lambda t: log_prior(t) + 0.2 * t))


@pytest.mark.parametrize("sampling", ["im", "rwm"])
def test_other_samplers(sampling):
    result = schools(groupprior=priors.Uniform(lower=0, upper=1000), sampling=sampling, nmc=60000)
    assert_agrees(np.log(result.outpost["sd(school)"]), *schools_exactly(lambda t: t))


def test_logistic_groups_with_no_events():
    data = pd.DataFrame(
        {"g": range(10), "r": [0, 0, 0, 0, 0, 1, 1, 3, 9, 14], "n": [3, 20, 50, 5, 9, 2, 40, 30, 20, 15]}
    )
    bayes = dict(seed=1, groupprior=priors.HalfNormal(sd=2))
    post = fit("r/n ~ 1 + (1 | g)", data, family="binomial", bayes=bayes).outpost
    v = np.linspace(-6, 6, 241)

    def log_density(mu, sd):
        p = special.expit(mu[..., None] + sd[..., None] * v)
        rows = (np.log((p**r * (1 - p) ** (n - r)) @ stats.norm.pdf(v)) for r, n in zip(data.r, data.n))
        return sum(rows) - sd**2 / 8

    mu, sd = quadrature(log_density, np.linspace(-13, 5, 60), np.linspace(0.5, 9, 50))
    assert_agrees(post["Intercept"], *mu)
    assert_agrees(post["sd(g)"], *sd)


def test_crossed_factors_against_the_marginal_likelihood():
    rng = np.random.default_rng(3)
    a, b = np.divmod(np.arange(36 * 40), 40)
    y = 0.4 * rng.normal(size=36)[a] + 2 * rng.normal(size=40)[b] + rng.normal(size=len(a))
    bayes = dict(seed=1, groupprior=priors.Uniform(lower=0, upper=100))
    post = fit("y ~ 1 + (1 | a) + (1 | b)", dict(y=y, a=a, b=b, s=np.ones(len(y))), se="s", bayes=bayes).outpost
    for name, means, each in (("a", y.reshape(36, 40).mean(1), 40), ("b", y.reshape(36, 40).mean(0), 36)):
        # In a balanced layout, each factor's means alone tell of its SD.
        def log_density(sd, means=means, each=each):
            return -0.5 * ((len(means) - 1) * np.log(sd**2 + 1 / each) + len(means) * means.var() / (sd**2 + 1 / each))

        assert_agrees(post[f"sd({name})"], *quadrature(log_density, np.linspace(0, 6, 3000))[0])


def test_lkj_is_the_posterior_when_the_data_say_nothing():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=["y", "u", "v"])
    data["g"], data["s"] = np.arange(12) % 3, 1e6
    bayes = dict(seed=1, groupprior=(priors.HalfNormal(sd=1), priors.LKJ(2)))
    post = fit("y ~ 0 + (u + v | g)", data, se="s", bayes=bayes).outpost
    for name in ("cor(Intercept,u|g)", "cor(Intercept,v|g)", "cor(u,v|g)"):
        assert_agrees(post[name], 0, np.sqrt(1 / 6))  # The variance is 1 / (2 eta + size - 1).
    assert_agrees(post["sd(v|g)"], stats.halfnorm.mean(), stats.halfnorm.std())


@pytest.mark.parametrize("frailty", ["lognormal", "gamma"])
def test_cox_frailty_of_two_groups(frailty):
    """The partial likelihood depends only on the difference between the two log frailties."""
    rng = np.random.default_rng(4)
    g = np.arange(40) % 2
    time = rng.exponential(np.exp(-1.5 * g))
    bayes = dict(seed=1, groupprior=priors.Uniform(lower=0.3, upper=1.5))
    data = dict(time=time, event=np.ones(40), g=g)
    result = fit("Surv(time, event) ~ (1 | g)", data, family=families.Cox(frailty=frailty), bayes=bayes)
    ones = np.cumsum(g[np.argsort(-time)])

    def log_density(d, sd):
        partial = 20 * d - np.log(np.arange(1, 41) - ones + ones * np.exp(d[..., None])).sum(-1)
        k = sd**-2.0
        gamma = k * d - 2 * k * np.logaddexp(0, d) - special.betaln(k, k)
        return partial + (gamma if frailty == "gamma" else stats.norm.logpdf(d, 0, sd * np.sqrt(2)))

    difference, sd = quadrature(log_density, np.linspace(-2, 5, 300), np.linspace(0.303, 1.497, 200))
    assert_agrees(result.effects(draws=True) @ np.array([-1, 1]), *difference)
    assert_agrees(result.outpost["sd(g)"], *sd)


def test_gamma_frailty_of_exponential_times():
    """A group with d events in a total time T has the likelihood of a negative binomial count."""
    rng = np.random.default_rng(5)
    g = np.repeat(np.arange(25), 4)
    time = rng.exponential(1 / rng.gamma(1, 1, 25)[g])
    family, bayes = families.AFT("exponential", frailty="gamma"), dict(seed=1, groupprior=priors.HalfNormal(sd=2))
    post = fit("Surv(time, event) ~ (1 | g)", dict(time=time, event=np.ones(100), g=g), family=family, bayes=bayes)

    def log_density(mu, sd):
        k = sd**-2.0
        each = special.gammaln(k + 4) - special.gammaln(k) + k * np.log(k) - 4 * mu
        return sum(each - (k + 4) * np.log(k + total * np.exp(-mu)) for total in np.bincount(g, time)) - sd**2 / 8

    mu, sd = quadrature(log_density, np.linspace(-2.5, 2.5, 200), np.linspace(0.2, 2.5, 200))
    assert_agrees(post.outpost["Intercept"], *mu)
    assert_agrees(post.outpost["sd(g)"], *sd)


def test_a_mixture_prior_in_conflict_with_the_data():
    """One mode has the mean near 0 and a large SD, and the other has it near the data, with a small one."""
    y, s = np.array([5.1, 4.6, 5.5, 4.9]), 0.2
    robust = priors.Mixture([priors.Normal(0, sd=0.05), priors.Normal(0, sd=30)], weights=[0.99, 0.01])
    bayes = dict(seed=1, coeffprior=robust, groupprior=priors.HalfNormal(sd=5))
    result = fit("y ~ 1 + (1 | g)", dict(y=y, s=np.full(4, s), g=range(4)), se="s", bayes=bayes)
    post, b = result.outpost, result.effects(draws=True).to_numpy()
    mu, sd = post["Intercept"].to_numpy(), post["sd(g)"].to_numpy()

    def log_density(mu, sd):
        rows = sum(stats.norm.logpdf(one, mu, np.hypot(sd, s)) for one in y)
        return rows + np.log(robust.pdf(mu)) - sd**2 / 50

    exact = quadrature(log_density, np.linspace(-15, 20, 1401), np.linspace(0.025, 19.975, 400))
    assert_agrees(mu, *exact[0])
    assert_agrees(sd, *exact[1])
    assert 0.05 < np.mean(mu < 1) < 0.95
    loglike = stats.norm.logpdf(y, mu[:, None] + b, s).sum(1)
    prior = stats.norm.logpdf(b, 0, sd[:, None]).sum(1) + np.log(robust.pdf(mu)) + stats.halfnorm.logpdf(sd, scale=5)
    np.testing.assert_allclose(post[["LogLike", "LogPost"]].T, [loglike, loglike + prior], atol=1e-6)


def test_a_cauchy_prior_is_refused_only_where_it_gives_two_modes():
    with pytest.raises(ModelError, match="two modes"):
        sleep(coeffprior={"Days": priors.Cauchy(4, scale=0.01)})
    assert sleep(coeffprior={"Days": priors.Cauchy(scale=2.5)}).converged


def test_the_default_prior_follows_the_units():
    plain = sleep().outpost
    scaled = sleep(data=SLEEP.assign(Reaction=SLEEP.Reaction * 1e-6, Days=SLEEP.Days * 1e3), seed=2).outpost
    for name, unit in (("sd(Subject)", 1e-6), ("sd(Days|Subject)", 1e-9), ("cor(Intercept,Days|Subject)", 1)):
        assert_agrees(scaled[name] / unit, plain[name].mean(), plain[name].std(), plain[name].std() / 30)


def test_the_report():
    result = sleep()
    assert list(result.outpost)[2:-2] == [
        "Intercept", "Days", "Dispersion", "sd(Subject)", "sd(Days|Subject)", "cor(Intercept,Days|Subject)",
    ]  # fmt: skip
    assert result.tables["ParameterEstimates"].loc["Days", "StdErr"] == pytest.approx(1.5022, abs=1e-4)
    assert "18 levels" in value(result, "ModelInfo", "Random Effects") and "LKJ(eta=1)" in str(result)
    assert result.tables["EffectConvergence"].loc["Subject", "Effects"] == 36
    assert 25 < value(result, "FitStatistics", "pD") < 37 and result.converged


def test_initial_values_and_longer_chains():
    start = {"Days": 3.0, "sd(Subject)": 0.5, "cor(Intercept,Days|Subject)": -0.9}
    result = sleep(initial=start)
    assert result.tables["InitialValues"].loc[list(start), "Chain 1"].to_dict() == pytest.approx(start)
    assert result.converged and len(result.extend(100).effects(draws=True)) == 4100
    with pytest.raises(ModelError, match="zero at the initial"):
        sleep(initial={"cor(Intercept,Days|Subject)": 1.5})


def test_effects_that_mix_poorly_fail_the_verdict():
    result = sleep()
    result.posterior.run.draws.x[:, :, -1].sort()
    assert "the effects of Subject" in result.verdict and not result.converged


def test_separation_gets_a_weak_prior():
    data = CBPP.assign(incidence=CBPP.incidence * (CBPP.period != 4))
    formula = "incidence/size ~ C(period) + (1 | herd)"
    with pytest.warns(ModelWarning, match="weak normal prior"):
        assert fit(formula, data, family="binomial", bayes=dict(seed=1, nmc=4000)).converged
    with pytest.raises(ModelError, match="Jeffreys' prior is not available"):
        fit(formula, data, family="binomial", bayes=dict(coeffprior="jeffreys"))


def test_a_vague_gamma_prior_warns_only_where_it_decides():
    with pytest.warns(ModelWarning, match="decides the answer"):
        sleep("Reaction ~ Days + (1 | Subject)", SLEEP.assign(Reaction=SLEEP.Reaction / 1e4), groupprior=BUGS)
    assert not sleep("Reaction ~ Days + (1 | Subject)", groupprior=BUGS).notes


def test_two_groups_and_a_heavy_tailed_prior_leave_no_variance():
    summary = schools(SCHOOLS[:2], groupprior=priors.HalfCauchy(scale=5)).tables["PostSummaries"]
    assert summary["StdDev"].isna().all()


@pytest.mark.parametrize(
    "prior, words",
    [
        (priors.Improper(), "gives no posterior"),
        ("uniform", "improper prior"),
        (priors.Gamma(shape=1, rate=1), "on='precision'"),
        (priors.Gamma(shape=0.001, rate=0.001, on="variance"), "too small to tell from 0"),
        ({"shool": priors.HalfNormal(sd=1)}, "'school'"),
        (priors.LKJ(2), "has none"),
        (3, "takes a prior"),
    ],
)
def test_bad_group_priors(prior, words):
    with pytest.raises(ModelError, match=words):
        schools(groupprior=prior)


@pytest.mark.parametrize(
    "terms, words",
    [
        ("(1 | one)", "one level"),
        ("(1 | row)", "one observation"),
        ("(1 | Subject) + (Days | Subject)", "twice"),
        ("(1 | Subject) + (1 | twin)", "same groups"),
        ("(one | Subject)", "combination"),
        ("(1 | Reaction) + (1 | Subject)", "dispersion"),
    ],
)
def test_bad_terms(terms, words):
    with pytest.raises(ModelError, match=words):
        sleep(f"Reaction ~ Days + {terms}", SLEEP.assign(one=1, row=range(180), twin=-SLEEP.Subject))


def test_a_response_that_is_constant_within_groups_is_refused():
    with pytest.raises(ModelError, match="no posterior for the dispersion"):
        sleep("Subject ~ Days + (1 | g)", SLEEP.assign(g=SLEEP.Subject))


def test_too_many_draws_are_refused():
    with pytest.raises(ModelError, match="raise thin"):
        schools(nmc=10**11)


@pytest.mark.parametrize("levels, prior_sd", [(8, 6.3), (48, 2.35), (48, 2.6)])
def test_a_large_sd_can_explain_a_conflict_away(levels, prior_sd):
    """Either the intercept leaves its prior, or it stays there and all the effects shift."""
    y = 59 + np.tile([0.0, 0.4, 0.1, 0.6, -0.1, 0.3, 0.5, 0.2], levels // 8)
    bayes = dict(seed=1, coeffprior=priors.Normal(sd=prior_sd), groupprior=priors.HalfCauchy(scale=1))
    result = fit("y ~ 1 + (1 | g)", dict(y=y, s=np.full(levels, 0.1), g=range(levels)), se="s", bayes=bayes)

    def log_density(t):
        variance = np.exp(2 * t) + 0.01
        within = -(levels - 1) / 2 * np.log(variance) - levels * y.var() / 2 / variance
        mean = stats.norm.logpdf(y.mean(), 0, np.sqrt(variance / levels + prior_sd**2))
        return within + mean + t - np.log1p(np.exp(2 * t))

    t = np.linspace(-14, 9, 4601)
    assert result.converged
    assert_agrees(np.log(result.outpost["sd(g)"]), *quadrature(log_density, t)[0])
    evidence = special.logsumexp(log_density(t)) + np.log(0.005 * 2 / np.pi / np.sqrt(levels))
    estimate = log_marginal(result.posterior)
    assert abs(estimate - evidence + (levels - 1) / 2 * np.log(2 * np.pi)) < 4.5 * estimate.mcse
