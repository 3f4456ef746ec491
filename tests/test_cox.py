"""The partial likelihood against its definition, and Cox fits against quadrature."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from scipy import special
from support import assert_agrees, quadrature

from bayesreg import ModelError, ModelWarning, datasets, families, fit, priors
from bayesreg.design import gather
from bayesreg.errors import Notes
from bayesreg.inference.analysis import Request
from bayesreg.likelihoods.survival.schoenfeld import Schoenfeld
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, WEIGHT

TIES = ["breslow", "efron", "discrete", "exact"]
TIED = pd.DataFrame({"t": [1, 1, 1, 2, 2, 3, 3, 4], "e": [1, 1, 1, 1, 1, 1, 0, 1], "x": [1, 1, 0, 1, 0, 0, 1, 0]})


def build(formula, data, ties="breslow", **roles):
    return Request(gather(formula, data, {}, **roles), families.Cox(ties)).model(Notes(quiet=True))


def by_definition(data, eta, ties):
    """Every risk set in turn. `eta` may have further axes after the rows'."""
    total, lse = 0.0, lambda values: np.logaddexp.reduce(np.array(values), axis=0)
    start, strata = np.asarray(data.get("s", -1)), np.asarray(data.get("g", 0 * data.t))
    t, e = data.t.to_numpy(), data.e.to_numpy() == 1
    for stratum, time in set(zip(strata[e], t[e])):
        risk = set(np.flatnonzero((strata == stratum) & (start < time) & (t >= time)))
        dead = [i for i in risk if e[i] and t[i] == time]
        alive, d = [eta[i] for i in risk if i not in dead], len(dead)
        total = total + eta[dead].sum(axis=0)
        if ties == "breslow":
            total = total - d * lse(eta[list(risk)])
        elif ties == "efron":
            total = total - sum(lse([*alive, *(eta[dead] + np.log(1 - j / d))]) for j in range(d))
        elif ties == "discrete":
            total = total - lse([eta[list(subset)].sum(axis=0) for subset in itertools.combinations(risk, d)])
        else:
            orders = itertools.permutations(dead)
            total = total + lse([-sum(lse([*alive, *eta[list(o[j:])]]) for j in range(d)) for o in orders])
    return total


def random_data(rng, n, late):
    t = rng.integers(1, 9, n)
    start = np.maximum(t - rng.integers(1, 7, n), 0) * late
    return pd.DataFrame({"s": start, "t": t, "e": rng.random(n) < 0.7, "g": rng.integers(0, 2, n)})


@pytest.mark.parametrize("ties", TIES)
@settings(max_examples=30, deadline=None, derandomize=True, phases=[Phase.generate])
@given(seed=st.integers(0, 10**6), late=st.booleans(), spread=st.sampled_from([1.0, 30.0, 2000.0]))
def test_likelihood_and_score_match_the_definition_however_wide_the_predictor(ties, seed, late, spread):
    rng = np.random.default_rng(seed)
    data = random_data(rng, 16, late)
    assume(data[data.e].groupby(["g", "t"]).size().max() <= 4)
    model, eta = build("Surv(s, t, e) ~ strata(g)", data, ties), spread * rng.standard_normal(len(data))
    value, out, _ = model.likelihood.kernel.evaluate(eta[model.likelihood.rows], np.empty(0), DERIVATIVES)
    assert value == pytest.approx(by_definition(data, eta, ties), rel=1e-11, abs=1e-10)
    assert model.likelihood.kernel.evaluate(eta[model.likelihood.rows], np.empty(0))[0] == pytest.approx(
        value, rel=1e-13, abs=1e-12
    )
    up, down = (by_definition(data, eta[:, None] + h * np.eye(len(eta)), ties) for h in (1e-4, -1e-4))
    np.testing.assert_allclose(out[SCORE], ((up - down) / 2e-4)[model.likelihood.rows], atol=1e-6)
    assert (out[WEIGHT] >= 0).all()


@pytest.mark.parametrize("deaths, shift", [(7, 0.0), (7, 9.0), (40, -6.0), (40, 3.0), (400, 0.0), (400, 8.0)])
def test_exact_ties_among_many_match_the_integral(deaths, shift):
    data = pd.DataFrame({"t": 1, "e": np.arange(deaths + 30) < deaths})
    eta = np.random.default_rng(1).standard_normal(len(data)) + shift * data.e.to_numpy()
    model, u = build("Surv(t, e) ~ 1", data, "exact"), np.linspace(-32, 8, 20001)
    x = np.exp(eta[:deaths, None] - special.logsumexp(eta[deaths:]) + u)
    height = u - np.exp(u) + np.log(-np.expm1(-x)).sum(axis=0)
    value, out, _ = model.likelihood.kernel.evaluate(eta[model.likelihood.rows], np.empty(0), DERIVATIVES)
    assert value == pytest.approx(special.logsumexp(height) + np.log(0.002), abs=1e-9)
    score = x * np.exp(-x) / -np.expm1(-x) @ special.softmax(height)
    np.testing.assert_allclose(out[SCORE, np.argsort(model.likelihood.rows)][:deaths], score, atol=1e-8)


@pytest.mark.parametrize("ties", TIES)
def test_posterior_matches_quadrature(ties):
    ((mean, sd),) = quadrature(lambda b: by_definition(TIED, np.outer(TIED.x, b), ties), np.linspace(-12, 12, 1201))
    assert_agrees(fit("Surv(t, e) ~ x", TIED, family=families.Cox(ties), bayes=dict(seed=1)).outpost["x"], mean, sd)


@pytest.mark.parametrize("ties", TIES)
def test_frequencies_repeat_rows(ties):
    data = TIED.assign(f=[1, 2, 3, 1, 1, 2, 4, 2])
    tables = [
        fit("t*e(0) ~ x", rows, family=families.Cox(ties), freq=freq).tables
        for rows, freq in ((data, "f"), (data.loc[data.index.repeat(data.f)], None))
    ]
    for name in ("ParameterEstimates", "CensoredSummary"):
        pd.testing.assert_frame_equal(tables[0][name], tables[1][name], rtol=1e-6)
    assert tables[0]["CensoredSummary"].loc["Total"].tolist() == [16, 12, 4, 25]


@pytest.mark.parametrize("ties", TIES[:2])
def test_statsmodels_agrees(ties):
    from bayesreg.likelihoods.via_statsmodels import refit

    rng = np.random.default_rng(2)
    data = random_data(rng, 200, late=True).assign(x=rng.normal(50, 3, 200), z=rng.random(200), o=rng.random(200))
    model = build("Surv(s, t, e) ~ x + z + offset(o) + strata(g)", data, ties)
    np.testing.assert_allclose(
        refit(model.fixed_fit, functools.partial(model.likelihood.phreg, model.fixed.columns.offset)),
        [model.ml.x, np.diag(model.ml.covariance) ** 0.5],
        rtol=1e-6,
    )


@pytest.mark.parametrize("ties", TIES[:2])
def test_schoenfeld_residuals_sum_to_the_score_and_their_variances_to_the_information(ties):
    data = datasets.load("veteran").assign(w=lambda d: 1 + d.age / 50, s=lambda d: d.time // 3)
    model = build("Surv(s, time, status) ~ karno + trt + strata(celltype)", data, ties, weight="w")
    found = Schoenfeld(model.likelihood, model.fixed.kept, model.design.matrix[:, model.fixed.kept] @ model.ml.x)
    np.testing.assert_array_equal(found.time, data.time[found.rows])
    np.testing.assert_allclose(found.weight @ found.residuals, 0, atol=1e-6)
    np.testing.assert_allclose(found.information(found.weight), np.linalg.inv(model.ml.covariance), 1e-5)


@pytest.mark.parametrize("ties", TIES)
@settings(max_examples=25, deadline=None, derandomize=True, phases=[Phase.generate])
@given(seed=st.integers(0, 10**6), late=st.booleans())
def test_a_monotone_likelihood_is_found_exactly_when_there_is_one(ties, seed, late):
    rng = np.random.default_rng(seed)
    data = random_data(rng, 7, late).assign(x=rng.integers(0, 2, 7), z=rng.integers(0, 2, 7), g=0)
    assume(data.e.any() and (data.t > data.t[data.e].min()).any())
    try:
        model = build("Surv(s, t, e) ~ x + z", data, ties)
    except ModelError:
        assume(False)
    assume(not model.fixed.aliased)
    directions = np.array([d for d in itertools.product([-1, 0, 1], repeat=2) if any(d)])
    eta = data[["x", "z"]].to_numpy() @ directions.T
    unbounded = directions[by_definition(data, 80.0 * eta, ties) > by_definition(data, 40.0 * eta, ties) - 1]
    assert model.ml.infinite == [name for name, moves in zip("xz", unbounded.any(axis=0)) if moves]


def test_a_monotone_likelihood_needs_a_prior():
    data = pd.DataFrame({"t": range(1, 7), "e": 1, "trt": [1, 1, 1, 0, 0, 0]})
    with pytest.raises(ModelError, match="trt: the partial likelihood is monotone"):
        fit("Surv(t, e) ~ trt", data, family="cox", bayes=True)
    result = fit("Surv(t, e) ~ trt", data, family="cox", bayes=dict(seed=1, coeffprior=priors.Normal(sd=1)))
    axis = np.linspace(-6, 8, 701)
    (exact,) = quadrature(lambda b: by_definition(data, np.outer(data.trt, b), "breslow") - b**2 / 2, axis)
    assert_agrees(result.outpost["trt"], *exact)


def test_a_function_of_time_alone_is_aliased():
    data = pd.concat([TIED.assign(s=0, late=0), TIED.assign(s=4, t=TIED.t + 4, late=1)])
    assert build("Surv(s, t, e) ~ x + late", data).fixed.aliased == ["late"]


def test_rounding_error_leaves_ties_tied_and_close_times_apart():
    expected = build("Surv(t, e) ~ x", TIED, "efron").ml.x
    for times in (TIED.t * (1 + 1e-13 * np.arange(8)), TIED.t + 1.7e9, TIED.t * 1e-30):
        np.testing.assert_allclose(build("Surv(t, e) ~ x", TIED.assign(t=times), "efron").ml.x, expected)


@pytest.mark.parametrize(
    "formula, change, options, message",
    [
        ("Surv(t, e) ~ x", {"e": TIED.e + 1}, {}, "censored=1"),
        ("Surv(t, e) ~ x", {"e": TIED.e.map({0: "alive", 1: "dead"})}, {}, "censored='alive'"),
        ("t*e(0) ~ x", {"e": TIED.e + 1}, {}, "never takes the censored value 0"),
        ("Surv(t, e) ~ x", {"e": 0}, {}, "no events"),
        ("Surv(t, e) ~ x", {"t": TIED.t - 2}, {}, "zero or more, but is not in rows 0, 1, 2"),
        ("Surv(t, e) ~ x", {"t": np.inf}, {}, "infinite"),
        ("Surv(s, t, e) ~ x", {"s": 1}, {}, "t must be later than s"),
        ("Surv(t, e) ~ x + x:np.log(t)", {}, {}, "predict itself"),
        ("Surv(t / 7, e) ~ x + offset(t)", {}, {}, "predict itself"),
        ("Surv(t, e) ~ x + copy", {"copy": TIED.t}, {}, "copy is the time"),
        ("Surv(t, e) ~ x + strata(e)", {}, {}, "e is the status"),
        ("Surv(s, t, e) ~ x:t", {"s": 0}, {"family": families.Piecewise(2)}, "predict itself"),
        ("Interval(t, u) ~ u", {"u": TIED.t + 1}, {"family": "weibull"}, "predict itself"),
        ("t ~ x", {}, {}, "Surv"),
        ("Surv(t, e) ~ x", {}, {"link": "log"}, "no link"),
        ("Surv(t, e) ~ x", {}, {"event": 1}, "censored="),
        ("Surv(t, e) ~ x", {}, {"se": "t"}, "se="),
        ("Surv(t, e) ~ x", {}, {"weight": "t", "family": families.Cox("exact")}, "no weighted form"),
        ("Surv(t, e) ~ x", {"f": 10**5}, {"freq": "f", "family": families.Cox("discrete")}, "the limit is"),
    ],
)
def test_bad_input(formula, change, options, message):
    with pytest.raises(ModelError, match=message):
        fit(formula, TIED.assign(**change), **({"family": "cox"} | options))


@pytest.mark.parametrize("name", ["CNSR", "OS_CNSR", "OSCNSR", "is_censored", "isCensored", "cens", "pfs_cens2"])
def test_a_censoring_flag_must_say_which_value_is_censored(name):
    data = TIED.assign(**{name: 1 - TIED.e})
    with pytest.raises(ModelError, match="named like a censoring flag"):
        fit(f"Surv(t, {name}) ~ x", data, family="cox")
    for status in (f"{name}, censored=1", f"1 - {name}"):
        assert fit(f"Surv(t, {status}) ~ x", data, family="cox").model.ml.x == pytest.approx(0.25, abs=1e-4)


@pytest.mark.parametrize("name", ["uncensored", "not_censored", "census", "license", "recent"])
def test_other_names_are_events(name):
    assert (
        fit(f"Surv(t, {name}) ~ x", TIED.assign(**{name: TIED.e}), family="cox").model.likelihood.times.event.sum() == 7
    )


def test_an_origin_and_the_current_time_are_fair_predictors():
    data = TIED.assign(entered=[3, 1, 4, 1, 5, 9, 2, 6]).assign(left=lambda d: d.entered + d.t)
    assert fit("Surv(left - entered, e) ~ entered", data, family="cox").model.coefficients == ["entered"]
    split = TIED.loc[TIED.index.repeat(TIED.t)].assign(stop=lambda d: d.groupby(level=0).cumcount() + 1)
    split = split.assign(start=split.stop - 1, e=split.e * (split.stop == split.t))
    by_stop, by_start = (fit(f"Surv(start, stop, e) ~ x + x:{c}", split, family="cox") for c in ("stop", "start"))
    assert by_stop.model.ml.x[1] == pytest.approx(by_start.model.ml.x[1])


@pytest.mark.parametrize("origin, step", [(1.7e9, 1), (1.7e9, 1e-3), (1.7e12, 1), (1.7e15, 1)])
def test_close_times_do_not_chain(origin, step):
    data = TIED.assign(s=0.0, t=origin + step * TIED.t)
    early = pd.concat([data, data[:1].assign(t=1.0, e=0)])
    for rows in (data, early) if step == 1 else (data,):
        assert build("Surv(s, t, e) ~ x", rows).ml.x == pytest.approx(0.25, abs=1e-4)


def test_heavy_ties_get_efrons_method_and_keep_it():
    x = np.repeat([0, 1], 300)
    t = np.random.default_rng(0).geometric(special.expit(x - 1))
    data = {"x": x, "t": np.minimum(t, 4), "e": t <= 4}
    with pytest.warns(ModelWarning, match="Efron's method is used"):
        result = fit("Surv(t, e) ~ x", data, family="cox")
    assert result.tables["ModelInfo"].loc["Ties Handling", "Value"].startswith("Efron, because")
    assert result.model.ml.x == pytest.approx(build("Surv(t, e) ~ x", data, "efron").ml.x)
    assert result.request.family.ties == "efron"
    assert fit("Surv(t, e) ~ x", data, family=families.Cox("breslow")).model.likelihood.ties == "breslow"
    light = fit("Surv(t, e) ~ x", TIED, family="cox")
    copies = light.model.design.take(np.tile(np.arange(8), 500))
    assert light.request.model_of(copies, Notes()).likelihood.ties == "breslow"


@pytest.mark.parametrize("ties", [None, "exact"])
def test_with_no_events_the_posterior_is_the_prior(ties):
    data, family = TIED.assign(e=0), families.Cox(ties)
    with pytest.raises(ModelError, match="no events"):
        fit("Surv(t, e) ~ x", data, family=family, bayes=True)
    with pytest.warns(ModelWarning, match="no events"):
        result = fit("Surv(t, e) ~ x", data, family=family, bayes=dict(seed=1, coeffprior=priors.Normal(1, sd=2)))
    assert_agrees(result.outpost["x"], 1, 2)
    assert "no events" in str(result)


@pytest.mark.parametrize("family", ["cox", families.Piecewise(2)])
def test_dispersionprior_is_on_the_variance_of_the_frailty(family):
    def sample(**prior):
        data = datasets.load("veteran")
        return fit("Surv(time, status) ~ karno + (1 | celltype)", data, family=family, bayes=dict(seed=1, **prior))

    result = sample(dispersionprior=priors.InverseGamma(shape=402, scale=100), nmc=3000)
    assert (result.outpost["sd(celltype)"] ** 2).mean() == pytest.approx(0.25, rel=0.02)
    with pytest.raises(ModelError, match="two priors"):
        sample(dispersionprior=priors.HalfNormal(sd=1), groupprior=priors.HalfNormal(sd=1))
