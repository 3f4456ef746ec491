"""Summaries of plain draws, probabilities, derived quantities, and the printed report."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from bayesreg import ModelError, ModelWarning, fit, prob, summarize
from bayesreg.posterior import estimates
from bayesreg.report import cells, text

RNG = np.random.default_rng(1)
DRAWS = pd.DataFrame(
    {
        "Chain": np.repeat([1, 2], 2000),
        "Iteration": np.tile(np.arange(2000), 2),
        "a": RNG.normal(size=4000),
        "g[T.b]": RNG.normal(1, size=4000),
    }
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(-50, 50), min_size=1, max_size=60), st.sampled_from([1 / 2, 1 / 4, 1 / 16]))
def test_quantiles_and_hpd_follow_their_definitions(values, alpha):
    x = np.sort(np.array(values, float))
    lower, upper, low, high = estimates.intervals(x[None], alpha)[0]
    assert [lower, upper] == list(np.quantile(x, [alpha / 2, 1 - alpha / 2], method="averaged_inverted_cdf"))
    span = int((1 - alpha) * len(x))
    assert high - low == min(x[i + span] - x[i] for i in range(len(x) - span))


@pytest.mark.parametrize(
    "draw, mean, sd",
    [
        (lambda rng, s: rng.standard_cauchy(s), False, False),
        (lambda rng, s: -1 / rng.exponential(size=s), False, False),
        (lambda rng, s: rng.standard_t(2, s), True, False),
        (lambda rng, s: rng.standard_t(4, s), True, True),
        (lambda rng, s: rng.lognormal(size=s), True, True),
        (lambda rng, s: rng.gamma(0.1, size=s), True, True),
        (lambda rng, s: rng.poisson(0.01, s) * 1.0, True, True),
        (lambda rng, s: rng.normal(size=s) * np.where(rng.random(s) < 0.05, 30, 1), True, True),
        (lambda rng, s: rng.normal(size=s) + 100 * (rng.random(s) < 0.005), True, True),
    ],
)
def test_moments_are_missing_only_for_heavy_tails(draw, mean, sd):
    shown = np.isfinite(estimates.moments(np.sort(draw(np.random.default_rng(3), (100, 10000))))).mean(axis=0)
    assert shown == pytest.approx([float(mean), float(sd)], abs=0.15)


@pytest.mark.parametrize("ar, cut", [([1], 0.0), ([1, -0.9], 0.0), ([1, -0.9], 4.0), ([1, 0, -0.8], 0.0)])
def test_the_error_of_a_probability_is_its_spread_between_runs(ar, cut):
    """The last chain has no correlation at lag 1, which SAS's cut-off can take for independence."""
    runs = lfilter([1], ar, np.random.default_rng(4).normal(size=(150, 8100)))[:, 100:]
    found = [prob({"x": run}, f"x > {cut}") for run in runs]
    assert np.sqrt(np.mean([p.mcse**2 for p in found])) == pytest.approx(np.std(found), rel=0.25)


def test_a_probability_of_zero_gives_a_bound_that_allows_for_correlation():
    never = prob(DRAWS, "a > 9")
    assert never == 0 and never.mcse == pytest.approx(3 / 4000, rel=0.15) and str(never).startswith("< 0.000")
    slow = prob({"a": np.repeat(DRAWS["a"][:200].to_numpy(), 20)}, "a < 9")
    assert slow == 1 and slow.mcse > 2 / 200 and pickle.loads(pickle.dumps(slow)).mcse == slow.mcse


def test_chains_that_disagree_give_a_large_error():
    assert prob(DRAWS.assign(a=DRAWS["a"] + 20 * DRAWS["Chain"]), "a > 30").mcse > 0.25


def test_expressions():
    a, b = DRAWS["a"], DRAWS["g[T.b]"]
    assert prob(DRAWS, "0 < a < exp(g[T.b]) or not `g[T.b]` > -1") == (((a > 0) & (a < np.exp(b))) | (b <= -1)).mean()
    assert prob(DRAWS[a > 0], "g[T.b] > 1") == (b[a > 0] > 1).mean()
    result = summarize(DRAWS).derive(up="a > 0", never="a > 9", top="max(a, 0) ** 2")
    assert result.prob("up and not never") == (a > 0).mean() and result.converged
    assert np.allclose(result.outpost["top"], a.clip(lower=0) ** 2) and "top" not in DRAWS


@pytest.mark.parametrize(
    "expr, words",
    [
        ("a", "not a condition"),
        ("A > 0", "Did you mean 'a'"),
        ("log(a) > 0", "undefined"),
        ("a^2 > 1", r"\*\*"),
        ("a > 0 & a < 1", "whole conditions"),
        ("open('x') > 0", "Unknown function"),
        ("a = 0", "Cannot read"),
        (3, "is text"),
    ],
)
def test_bad_expressions(expr, words):
    with pytest.raises(ModelError, match=words):
        prob(DRAWS, expr)


def test_the_layout_of_the_draws_changes_nothing():
    expected = str(summarize(DRAWS))
    assert str(summarize(DRAWS.sample(frac=1, random_state=1))) == expected
    assert str(summarize(DRAWS.rename(columns={"Chain": "CHAIN"}).assign(LOGPOST=0.0))) == expected
    assert str(summarize(DRAWS.set_index(["Chain", "Iteration"]))) == expected
    assert str(summarize(DRAWS.rename(columns={"Chain": "chain", "Iteration": "draw"}).convert_dtypes())) == expected


@pytest.mark.parametrize(
    "draws, words",
    [
        (DRAWS[:0], "no draws"),
        (DRAWS[1:], "equally long"),
        (DRAWS.drop(columns="Chain"), "twice"),
        (DRAWS.assign(a="x"), "not numeric"),
        (DRAWS[["Chain"]], "no parameter"),
        (DRAWS.assign(Iteration=np.nan), "Iteration"),
    ],
)
def test_bad_draws(draws, words):
    with pytest.raises(ModelError, match=words):
        summarize(draws)


def test_summarizing_a_fit_keeps_what_theory_knows():
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        result = fit("y ~ 1", {"y": [1.0, 2.0, 4.0]}, bayes=dict(seed=1, nmc=300))
    again = summarize(result, percent=50)
    assert again.converged and np.isnan(again.tables["PostSummaries"].loc["Dispersion", "Mean"])


def test_a_derived_result_has_one_verdict():
    with pytest.warns(ModelWarning, match="NOT CONVERGED"):
        report = str(summarize(DRAWS[:100]).derive(b="exp(a)"))
    assert report.count("NOT CONVERGED") == 1


@settings(max_examples=200, derandomize=True)
@given(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300))
def test_a_printed_number_keeps_four_digits(x):
    assert float(cells.number(x)) == pytest.approx(x, rel=5.1e-4, abs=0)


def test_decimal_points_line_up():
    table = pd.DataFrame({"Mean": [1234567.8, -0.00123, np.nan, 1e-9, 2.5]}, list("abcde"))
    lines = text.table_text(cells.cells("T", table)).splitlines()[3:]
    assert len(lines) == 5 and len({line.index(".") for line in lines}) == 1


def test_names_stay_text():
    result = summarize(DRAWS.rename(columns={"a": "<b>\x1b[2J", "g[T.b]": "p"}))
    assert "\x1b" not in str(result) and "<b>" not in result._repr_html_()
    assert cells.cells("Corr", result.tables["Corr"]).header[-1] == "p"


def test_many_parameters_print_without_their_matrix():
    result = summarize(pd.DataFrame(np.random.default_rng(5).normal(size=(3000, 45))))
    assert "Too large to print" in str(result) and result.tables["Corr"].shape == (45, 45)
    assert max(map(len, str(result).splitlines())) <= text.WIDTH


def test_an_estimate_table_prints_both_limits_and_why_a_mean_is_missing():
    draws = np.random.default_rng(0).standard_cauchy((1, 20_000))
    table = estimates.estimate_table(estimates.estimate_rows(draws), pd.Index(["a ratio with a long name"]), "Ratios")
    for shown in (repr(table), table._repr_html_()):
        assert "Upper" in shown and "..." not in shown and "Use the median" in shown
