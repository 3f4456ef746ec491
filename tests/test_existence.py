"""No draws come from a posterior that does not exist, and no infinite moment is printed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from support import assert_agrees

from bayesreg import ModelError, ModelWarning, fit
from bayesreg import priors as P
from bayesreg.options import read_options

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
SPLIT = pd.DataFrame({"x": [-2.0, -1, -0.5, 0.5, 1, 2], "z": [1.0, -1, 0, 0.3, -1, 2], "y": [0, 0, 0, 1, 1, 1]})
CELLS = pd.DataFrame({"g": list("abc"), "r": [0, 3, 2], "n": 6})
LINE = pd.DataFrame({"x": np.arange(9.0), "y": [1.0, 3, 2, 5, 4, 6, 9, 7, 8]})


def prior_of(formula, data, family, link=None, **bayes):
    """The model, and the prior that it would be sampled under."""
    model = fit(formula, data, family=family, link=link).model
    return model, model.prior(read_options(bayes))


def orders(formula, data, family, link=None, **bayes):
    model, prior = prior_of(formula, data, family, link, **bayes)
    return {name: order for name, order in model.tail_indices(prior).items() if order <= 2}


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=2, max_size=9).filter(lambda r: len(dict(r)) > 1),
    st.sampled_from(["logit", "probit", "cloglog"]),
    st.integers(-12, 12),
    st.sampled_from([0, 2000, 10**6]),
)
def test_separation_is_found_exactly_when_there_is_a_cut_point(rows, link, power, origin):
    x, y = np.array(rows).T
    ones, zeros = x[y == 1], x[y == 0]
    separated = ones.min(initial=9) >= zeros.max(initial=-9) or zeros.min(initial=9) >= ones.max(initial=-9)
    model, prior = prior_of("y ~ x", {"x": (x + origin) * 10.0**power, "y": y}, "binomial", link)
    assert bool(model.ml.infinite) == prior.jeffreys == separated


def test_separation_among_many_rows():
    rng, n = np.random.default_rng(1), 100_000
    data = pd.DataFrame({"a": rng.normal(size=n) * 1e6, "b": rng.normal(size=n) * 1e-6, "rare": np.arange(n) < 3})
    noisy = (rng.random(n) < 0.3) & ~data.rare
    assert fit("y ~ a + b + rare", data.assign(y=noisy), family="binomial").model.ml.infinite == ["rare"]
    score = data.a / 1e6 + data.b * 1e6
    assert fit("y ~ a + b", data.assign(y=score > 1), family="binomial").model.ml.infinite == ["Intercept", "a", "b"]
    overlapping = (score > 1) ^ (np.abs(score - 1).rank() % 2 == 0) & (np.abs(score - 1).rank() < 40)
    ml = fit("y ~ a + b", data.assign(y=overlapping), family="binomial").model.ml
    assert ml.converged and not ml.infinite


@pytest.mark.parametrize(
    "family, link, infinite",
    [
        ("binomial", "logit", True), ("binomial", "log", True), ("binomial", "identity", False),
        ("betabinomial", "logit", True), ("poisson", "log", True), ("poisson", "identity", False),
        ("poisson", "sqrt", False), ("negbin", "log", True), ("geometric", "log", True),
    ],
)  # fmt: skip
def test_a_cell_without_events(family, link, infinite):
    formula = "r/n ~ 0 + g" if "binomial" in family else "r ~ 0 + g"
    model, prior = prior_of(formula, CELLS, family, link)
    assert model.ml.infinite == ["g[a]"] * infinite
    assert (prior.jeffreys or not prior.improper[0]) == infinite
    if infinite:
        assert np.isnan(model.ml_report.table(0.05).loc["g[a]", "Estimate"])
        with pytest.raises(ModelError, match=r"uniform prior for g\[a\]:"):
            prior_of(formula, CELLS, family, link, coeffprior="uniform")
        for mended in (P.Normal(sd=2), P.Uniform(lower=-5)):
            assert not prior_of(formula, CELLS, family, link, coeffprior={"g[a]": mended})[1].jeffreys
        with pytest.raises(ModelError, match="no posterior"):
            prior_of(formula, CELLS, family, link, coeffprior={"g[a]": P.Uniform(upper=5)})


def test_an_empty_count_cell_gets_the_exact_jeffreys_posterior():
    with pytest.warns(ModelWarning, match="only zero counts"):
        post = fit("r ~ 0 + g", CELLS, family="poisson", bayes={"seed": 1}).outpost
    for name, count in zip(("g[a]", "g[b]"), CELLS.r):
        assert_agrees(post[name], special.digamma(count + 0.5), np.sqrt(special.polygamma(1, count + 0.5)))


def test_a_combination_of_levels_without_rows_is_aliased():
    data = pd.DataFrame({"a": list("ppqqpp"), "b": list("uuuuvv"), "y": [1, 2, 3, 5, 2, 4]})
    with pytest.warns(ModelWarning, match=r"Aliased.*a\[T.q\]:b\[T.v\]"):
        result = fit("y ~ a*b", data, family="poisson", bayes={"seed": 1})
    assert result.tables["ParameterEstimates"]["DF"].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_aliasing_does_not_depend_on_units(unit):
    data = LINE.assign(u=(LINE.x * 0.1 + 1 / 3) * unit, year=(LINE.x + 2000) * unit, k=unit / 3)
    assert fit("y ~ x + u + k", data).model.fixed.aliased == ["u", "k"]
    assert not fit("y ~ year + I(year**2)", data).model.fixed.aliased


@pytest.mark.parametrize("family", ["normal", "gamma", "igaussian"])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_perfect_fits(family, unit):
    data = LINE.assign(y=unit * (LINE.x / 7 + 1) ** {"normal": 1, "gamma": -1, "igaussian": -0.5}[family])
    with pytest.raises(ModelError, match="perfectly"):
        prior_of("y ~ x", data, family)
    prior_of("y ~ x", data, family, dispersionprior=P.InverseGamma(shape=2, scale=1))
    prior_of("y ~ x", data.assign(y=data.y * (1 + 1e-7 * LINE.y)), family)


@pytest.mark.parametrize("link, y", [("log", [0, 0, 0, 5, 5, 5]), ("inverse", [0] * 6), ("logit", SPLIT.y)])
def test_fits_that_are_perfect_only_in_the_limit(link, y):
    with pytest.raises(ModelError, match="perfectly"):
        prior_of("y ~ I(x > 0)", SPLIT.assign(y=y), "normal", link)


def test_a_conditional_prior_leaves_a_perfect_fit_a_posterior():
    bayes = {"seed": 1, "coeffprior": P.Normal(sd=1, conditional=True)}
    precision = 1 / fit("y ~ 1", {"y": [2.0] * 6}, bayes=bayes).outpost["Dispersion"]
    rate = 4 * 6 / 7 / 2
    assert_agrees(precision, 3 / rate, np.sqrt(3) / rate)
    with pytest.raises(ModelError, match="perfectly"):
        fit("y ~ 1", {"y": [0.0] * 6}, bayes=bayes)


@pytest.mark.parametrize(
    "family, link, bayes, least",
    [
        ("normal", None, {}, 3),
        ("normal", None, {"scaleprior": P.Uniform()}, 4),
        ("normal", None, {"dispersionprior": P.Uniform()}, 5),
        ("gamma", "log", {}, 3),
        ("igaussian", "inverse", {}, 3),
        ("igaussian", None, {}, 5),
    ],
)
def test_the_fewest_rows_for_two_coefficients(family, link, bayes, least):
    prior_of("y ~ x", LINE[:least], family, link, **bayes)
    with pytest.raises(ModelError, match="Too few rows"):
        prior_of("y ~ x", LINE[: least - 1], family, link, **bayes)


@pytest.mark.parametrize("df", range(1, 6))
def test_moments_of_the_t_and_inverse_chi_square_posteriors(df):
    summary = fit("y ~ x", LINE[: 2 + df], bayes={"seed": 1}).tables["PostSummaries"][["Mean", "StdDev"]].notna()
    assert summary.loc["x"].tolist() == [df > 1, df > 2]
    model, prior = prior_of("y ~ x", LINE[: 2 + df], "normal")
    assert model.tail_indices(prior) == {"Intercept": df, "x": df, "Dispersion": df / 2}
    assert summary.loc["Dispersion", "Mean"] == (df > 2)
    if df <= 4:  # At 5 the SD is finite, but the draws' tail may be too heavy to estimate it.
        assert not summary.loc["Dispersion", "StdDev"]


@pytest.mark.parametrize(
    "family, link",
    [
        ("normal", "log"), ("normal", "inverse"), ("igaussian", "identity"), ("igaussian", "log"),
        ("igaussian", "sqrt"), ("gamma", "identity"), ("gamma", "sqrt"), ("negbin", "identity"), ("negbin", "sqrt"),
    ],
)  # fmt: skip
def test_likelihoods_that_level_off_get_a_proper_default(family, link):
    assert not prior_of("y ~ x", LINE, family, link)[1].improper[:2].any()
    for improper in ("uniform", "jeffreys", {"x": P.Uniform(lower=0)}):
        with pytest.raises(ModelError, match="not known to give a posterior"):
            prior_of("y ~ x", LINE, family, link, coeffprior=improper)
    assert orders("y ~ x", LINE, family, link, coeffprior={"Intercept": P.Cauchy(scale=1)}) == {"Intercept": 1}


def test_the_weak_default_is_centred_on_no_effects_beside_an_offset():
    _, prior = prior_of("y ~ x + offset(x / 4)", LINE, "normal", "log")
    assert prior.marginal(1).mean == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("family, formula", [("negbin", "y ~ x"), ("betabinomial", "y/n ~ x")])
def test_extra_dispersion_needs_a_proper_prior(family, formula):
    data = LINE.assign(n=10)
    assert fit(formula, data, family=family, bayes={"seed": 1}).converged
    for prior, message in (("improper", "improper prior"), ("uniform", "improper prior"), ("gamma", "too small")):
        with pytest.raises(ModelError, match=message):
            prior_of(formula, data, family, dispersionprior=prior)


def test_a_heavy_tailed_slope_does_not_hold_a_flat_intercept():
    """Under complete separation the intercepts that fit fill a range as wide as the slope is large."""
    slope = {"x": P.Cauchy(scale=2.5)}
    with pytest.raises(ModelError, match="uniform prior for Intercept"):
        prior_of("y ~ x", SPLIT, "binomial", coeffprior=slope | {"Intercept": "uniform"})
    model, prior = prior_of("y ~ x", SPLIT, "binomial", coeffprior=slope)
    assert not prior.improper.any() and "weak normal prior" in model.notes[-1]


@pytest.mark.parametrize(
    "formula, data, coeffprior, expected",
    [
        ("y ~ x", SPLIT, P.Cauchy(scale=2.5), {"x": 1, "Intercept": 2}),
        ("y ~ x", SPLIT, P.StudentT(df=3, scale=2.5), {}),
        ("y ~ x", SPLIT, {"x": P.StudentT(df=3, scale=2.5)}, {"x": 2, "Intercept": 2}),
        ("y ~ x", SPLIT, {"x": P.HalfCauchy(scale=1), "Intercept": P.Normal(sd=5)}, {"x": 1}),
        ("y ~ x", SPLIT, {"x": P.Mixture([P.Normal(sd=1), P.Cauchy(scale=1)]), "Intercept": P.Normal(sd=5)}, {"x": 1}),
        ("y ~ I(x + 5)", SPLIT, P.Cauchy(scale=2.5), {"I(x + 5)": 2, "Intercept": 2}),
        ("y ~ z", SPLIT, P.Cauchy(scale=2.5), {}),
        ("r/n ~ g", CELLS[:2], {"g": P.Cauchy(scale=2.5)}, {"g[T.b]": 1, "Intercept": 1}),
        ("r/n ~ g", CELLS[:2], P.Cauchy(scale=2.5), {}),
    ],
)
def test_orders_of_moments_under_separation(formula, data, coeffprior, expected):
    assert orders(formula, data, "binomial", coeffprior=coeffprior) == expected


def test_a_proper_prior_carries_on_and_warns_only_if_it_is_vague():
    result = fit("y ~ x", SPLIT, family="binomial", bayes={"seed": 1, "coeffprior": P.Normal(sd=2.5)})
    assert result.converged and not result.notes
    model, _ = prior_of("y ~ x", SPLIT, "binomial", coeffprior="normal")
    assert "its width decides the answer" in model.notes[-1]


def test_the_weak_prior_under_separation_is_not_vague_for_a_rare_level():
    data = pd.DataFrame({"g": ["common"] * 2000 + ["rare"], "y": [1, 2] * 1000 + [0], "x": np.arange(2001) % 7})
    _, prior = prior_of("y ~ g + x", data, "poisson", coeffprior={"x": P.Normal(sd=1)})
    assert 5 < prior.marginal(1).sd < 6


def test_a_separated_factor_with_many_levels_is_pointed_to_a_random_effect():
    with pytest.raises(ModelError, match=r"\(1 \| id\)"):
        prior_of("y ~ C(k)", {"k": np.arange(510), "y": np.arange(510) % 9}, "poisson")
