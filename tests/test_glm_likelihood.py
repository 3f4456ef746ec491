"""Each likelihood against SciPy, its derivatives against differences, and the ML table against R."""

import numpy as np
import pandas as pd
import pytest
from glm_cases import DISPERSION, FAMILIES, LINKS, PAIRS, distribution, log_density, make_data, response
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from bayesreg import ModelError, ModelWarning, datasets, fit
from bayesreg.likelihoods import via_statsmodels
from bayesreg.likelihoods.glm.statsmodels_fit import FAMILIES as IN_STATSMODELS
from bayesreg.likelihoods.glm.statsmodels_fit import glm_fitter
from bayesreg.model import links
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, WEIGHT

X = np.repeat([0.0, 0.3, 0.5, 1.0], 10)
COLUMNS = ["Estimate", "StdErr"]
PROPERTY = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def fitted(family, link, data, right="x", **arguments):
    arguments = {"weight": "w", "freq": "f"} | arguments
    return fit(f"{response(family)} ~ {right}", data, family=family, link=link, **arguments)


def table(result):
    return result.tables["ParameterEstimates"][COLUMNS].to_numpy(copy=True)


def hessian(function, x, steps):
    moves = np.diag(steps)
    rows = [[sum(s * t * function(x + s * a + t * b) for s in (-1, 1) for t in (-1, 1)) for a in moves] for b in moves]
    return np.array(rows) / (4 * np.outer(steps, steps))


@pytest.mark.parametrize("family, link", PAIRS)
def test_likelihood_score_weight_and_information(family, link):
    data = make_data(family, X)
    model = fitted(family, link, data).model
    x = model.ml.x

    def scipy_loglike(x):
        return log_density(family, link, data, x[0] + x[1] * X, *x[2:]) @ data.f

    away = x * 0.97
    assert model.loglike(away) == pytest.approx(scipy_loglike(away), rel=1e-11)
    eta = away[0] + away[1] * X
    pointwise = model.pointwise(eta[None], away[None], slice(None))[0]
    np.testing.assert_allclose(pointwise, log_density(family, link, data, eta, *away[2:]), rtol=1e-9, atol=1e-11)

    step = 1e-5 * np.abs(eta).min()
    low, high = (log_density(family, link, data, eta + s, *away[2:]) * data.f for s in (-step, step))
    _, out, by_dispersion = model.likelihood.kernel.evaluate(eta[model.likelihood.rows], away[2:], DERIVATIVES)
    scores = np.bincount(model.likelihood.pooled.pool.row, (high - low) / (2 * step))
    np.testing.assert_allclose(out[SCORE], scores, atol=1e-6 * np.abs(scores).max())
    if len(x) > 2:
        up, down = (scipy_loglike(away * [1, 1, 1 + s]) for s in (1e-5, -1e-5))
        assert by_dispersion[0] == pytest.approx((up - down) / (2e-5 * away[2]), rel=1e-4)

    mean = LINKS[link][1]
    phi = (away[2] if len(x) > 2 else 1.0) / data.w
    slope = (mean(eta + step) - mean(eta - step)) / (2 * step) * (data.n if "binomial" in family else 1)
    variance = distribution(family, mean(eta), phi, data.n).var() / (data.w if family in ("binomial", "poisson") else 1)
    np.testing.assert_allclose(
        out[WEIGHT], np.bincount(model.likelihood.pooled.pool.row, data.f * slope**2 / variance), rtol=1e-6
    )

    errors = np.sqrt(np.diag(model.ml.covariance))
    assert all(abs(scipy_loglike(x + e) - scipy_loglike(x - e)) < 1e-6 for e in np.diag(errors) / 1000)
    covariance = np.linalg.inv(-hessian(scipy_loglike, x, errors / 200))
    np.testing.assert_allclose(errors, np.sqrt(np.diag(covariance)), rtol=2e-3)


@pytest.mark.parametrize("family, link", [(f, link) for f, link in PAIRS if f in IN_STATSMODELS])
def test_the_table_is_the_answer_of_statsmodels(family, link):
    result = fitted(family, link, make_data(family, X))
    theirs = via_statsmodels.refit(
        result.model.fixed_fit, glm_fitter(result.model.likelihood.pooled, result.model.fixed_fit)
    )
    np.testing.assert_array_equal(table(result)[:2], np.transpose(theirs))


@pytest.mark.parametrize("family", FAMILIES)
def test_simulated_responses_follow_the_distribution(family):
    data = make_data(family, X)
    model = fitted(family, None, data).model
    x, rows = np.tile(model.ml.x, (4000, 1)), model.design.rows()
    eta = model.predictive.linear_predictor(x, rows, slice(0, 3))
    draws = model.predictive.simulate(eta, x, rows, slice(0, 3), np.random.default_rng(1))
    phi = (x[0, 2] if family in DISPERSION else 1.0) / data.w[:3]
    frozen = distribution(family, model.predictive.mean(eta, x, rows, slice(0, 3))[0], phi, data.n[:3])
    for level in (0.1, 0.5, 0.9):
        exact = frozen.cdf(frozen.ppf(level))
        assert (np.abs((draws <= frozen.ppf(level)).mean(axis=0) - exact) < 4.5 * np.sqrt(0.25 / 4000)).all()


@pytest.mark.parametrize(
    "link, log_p, log_q",
    [
        ("logit", special.log_expit, lambda eta: special.log_expit(-eta)),
        ("probit", special.log_ndtr, lambda eta: special.log_ndtr(-eta)),
        ("cloglog", lambda eta: np.log(-np.expm1(-np.exp(eta))), lambda eta: -np.exp(eta)),
    ],
)
def test_far_tails_are_not_clamped(link, log_p, log_q):
    model = fit("y ~ 1", {"y": [0, 1, 1]}, family="binomial", link=link).model
    for eta in (-300.0, -45.0, -20.0, 20.0, 45.0, 300.0):
        assert model.loglike(np.array([eta])) == pytest.approx(2 * log_p(eta) + log_q(eta), rel=1e-12)


@pytest.mark.parametrize("name", LINKS)
def test_predictions_use_the_mean_that_the_likelihood_does(name):
    link, eta = links.LINKS[name], np.array([-700, -30, -1, 1e-9, 0.5, 30, 700])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(link.mean(eta), link.inverse(eta)[0], rtol=1e-12)


def test_known_standard_errors():
    data = datasets.load("schools")
    y, se, result = data.y, data.s, fit("y ~ 1", data, se="s")
    np.testing.assert_allclose(table(result), [[np.average(y, weights=se**-2.0), np.sum(se**-2.0) ** -0.5]])
    assert result.model.ml.loglike == pytest.approx(stats.norm(table(result)[0, 0], se).logpdf(y).sum())


@pytest.mark.parametrize(
    "formula, family, link, expected",
    [
        # glm(low ~ lwt + race, binomial, birthwt)
        ("low ~ lwt + race", "binomial", None,
         [(1.8868196606, 0.99885272), (-0.0152231024, 0.00643936), (-0.6004629304, 0.50893081),
          (-1.0810661901, 0.48805216)]),
        # glm(incidents ~ type + offset(log(service)), poisson, ships)
        ("incidents ~ type + offset(log(service))", "poisson", None,
         [(-5.420218894, 0.15430335), (-0.883695049, 0.16661961), (-0.826049357, 0.32732684),
          (-0.145877913, 0.28745966), (0.342898946, 0.23464766)]),
        # m <- glm(bwt ~ lwt + smoke, Gamma, birthwt); a <- MASS::gamma.shape(m); summary(m, dispersion = 1 / a$alpha)
        ("bwt ~ lwt + smoke", "gamma", None,
         [(3.88765543e-4, 2.7476773e-5), (-4.65607509e-7, 1.97403239e-7), (3.23809182e-5, 1.33535641e-5),
          (15.06832878, 1.53321147)]),
        # m <- glm(bwt ~ lwt + smoke, inverse.gaussian, birthwt); summary(m, dispersion = deviance(m) / 189)
        ("bwt ~ lwt + smoke", "igaussian", None,
         [(1.47851639e-7, 2.00511792e-8), (-3.06871485e-10, 1.42354974e-10), (2.23007744e-8, 1.00929244e-8),
          (0.00522048618, 0.00522048618 / (2 * 189) ** 0.5)]),
        # R's errors for the next two come from the expected information, so only the estimates are compared.
        # glm(low ~ lwt + race, binomial("cloglog"), birthwt)
        ("low ~ lwt + race", "binomial", "cloglog", [[1.192213428], [-0.0127873165], [-0.4344099656], [-0.8443376496]]),
        # m <- MASS::glm.nb(incidents ~ year + offset(log(service)), ships); c(coef(m), 1 / m$theta)
        ("incidents ~ year + offset(log(service))", "negbin", None, [[-9.945724048], [0.0618616766], [0.257205331]]),
    ],
)  # fmt: skip
def test_maximum_likelihood_agrees_with_r(formula, family, link, expected):
    data = datasets.load("ships" if formula.startswith("incidents") else "birthwt")
    found = table(fit(formula, data, family=family, link=link))
    np.testing.assert_allclose(found[:, : len(expected[0])], expected, rtol=2e-6)


def test_weighted_least_squares_agrees_with_r():
    # m <- lm(bwt ~ lwt, birthwt, weights = age); c(coef(m), sqrt(deviance(m) / 189), logLik(m))
    result = fit("bwt ~ lwt", datasets.load("birthwt"), weight="age")
    found = [*table(result)[:, 0], result.model.ml.loglike]
    np.testing.assert_allclose(found, [2422.69578958, 4.09594166, 3580.87936, -1519.91051], rtol=1e-8)


def test_under_dispersed_counts_give_the_poisson_table():
    data = pd.DataFrame({"x": X, "y": np.round(5 + 3 * X + np.tile([-1, 0, 1, 0], 10))})
    with pytest.warns(ModelWarning, match="family='poisson'"):
        result = fit("y ~ x", data, family="negbin")
    np.testing.assert_allclose(table(result), [*table(fit("y ~ x", data, family="poisson")), [0, np.nan]], rtol=1e-5)


def test_maximum_on_a_wall():
    data = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [0, 0, 3, 9]})
    with pytest.warns(ModelWarning, match="edge"):
        result = fit("y ~ x", data, family="poisson", link="identity")
    best = optimize.minimize_scalar(lambda b: -stats.poisson(b * data.x).logpmf(data.y).sum(), bounds=(0.1, 9))
    np.testing.assert_allclose(table(result), [[0, np.nan], [best.x, np.nan]], atol=1e-4)


@pytest.mark.parametrize(
    "formula, arguments, message",
    [
        ("y ~ x", {"family": "poison"}, "Did you mean 'poisson'"),
        ("y ~ x", {"family": "poisson", "link": "logit"}, "does not suit"),
        ("y/n ~ x", {}, r"I\(y/n\)"),
        ("y ~ x", {"family": "binomial"}, "events/trials"),
        ("x ~ 1", {"family": "poisson"}, "must be a count"),
        ("y ~ x", {"event": 1}, "has none"),
        ("y ~ x", {"family": "poisson", "se": "w"}, "needs family='normal'"),
        ("y ~ x", {"se": "w", "weight": "w"}, "not both"),
        ("y ~ x", {"freq": "w"}, "whole number"),
        ("y ~ x", {"weight": "minus"}, "must be positive"),
        ("y ~ x", {"weight": "text"}, "must hold numbers"),
        ("y ~ x", {"weight": X}, "name of a column"),
        ("I(y > 3) ~ x", {"family": "betabinomial"}, "one trial"),
        ("y ~ x + strata(n)", {}, "strata"),
    ],
)
def test_bad_requests(formula, arguments, message):
    with pytest.raises(ModelError, match=message):
        fit(formula, make_data("binomial", X).assign(minus=-1, text="a"), **arguments)


@PROPERTY
@given(st.sampled_from(PAIRS), st.permutations(range(len(X))), st.integers(-9, 9), st.integers(-1000, 1000))
def test_row_order_and_units_of_a_covariate_change_nothing(pair, order, power, origin):
    data = make_data(pair[0], X)
    moved = data.iloc[order].assign(x=lambda d: (d.x + origin) * 10.0**power)
    before, after = (table(fitted(*pair, rows)) for rows in (data, moved))
    after[1] *= 10.0**power
    np.testing.assert_allclose(after[1:], before[1:], rtol=1e-5)


@PROPERTY
@given(st.sampled_from(PAIRS))
def test_freq_equals_repeated_rows(pair):
    data = make_data(pair[0], X)
    once, repeated = fitted(*pair, data), fitted(*pair, data.loc[data.index.repeat(data.f)], freq=None)
    np.testing.assert_allclose(table(repeated), table(once), rtol=1e-6)
    assert repeated.model.ml.loglike == pytest.approx(once.model.ml.loglike)


@PROPERTY
@given(st.sampled_from(FAMILIES["binomial"]), st.integers(0, 99))
def test_events_out_of_trials_equal_their_binary_rows(link, seed):
    data = make_data("binomial", X, seed)
    rows = data.loc[data.index.repeat(data.n)]
    rows = rows.assign(y=rows.groupby(level=0).cumcount() < rows.y)
    bayes = {"seed": seed, "nbi": 0, "nmc": 20, "sampling": "gamerman"}
    with pytest.warns(ModelWarning, match="NOT CONVERGED"):
        grouped = fitted("binomial", link, data, bayes=bayes)
    with pytest.warns(ModelWarning, match="NOT CONVERGED"):
        binary = fit("y ~ x", rows, family="binomial", link=link, weight="w", freq="f", bayes=bayes)
    np.testing.assert_allclose(table(binary), table(grouped), rtol=1e-6)
    gaps = [binary.model.loglike(x) - grouped.model.loglike(x) for x in grouped.posterior.run.x]
    np.testing.assert_allclose(gaps, gaps[0], rtol=1e-9)
