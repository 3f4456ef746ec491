"""`predict`, `contrast`, `odds_ratios` and the effect plot."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_agrees

from bayesreg import ModelError, ModelWarning, datasets, families, fit
from bayesreg.inference.predict import predictor

SEED = dict(seed=1)
rng = np.random.default_rng(2)
DATA = pd.DataFrame({"x": rng.normal(5, 2, 40), "g": list("abcd") * 10, "t": [0, 1, 1, 0, 1] * 8})
DATA["y"] = 20 + DATA.x + DATA.t * DATA.x / 2 + rng.normal(size=40)
COUNTS = pd.DataFrame({"t": [0, 1, 0, 1], "z": [0, 0, 1, 1], "r": [5, 12, 30, 9], "n": [30, 30, 50, 10]})


@pytest.fixture(scope="module")
def linear():
    return fit("y ~ t * scale(x) + g", DATA, bayes=SEED)


@pytest.fixture(scope="module")
def logistic():
    return fit("r/n ~ t + z", COUNTS, family="binomial", bayes=SEED)


def test_means_and_new_responses_follow_students_t():
    result, new = fit("y ~ x", DATA, bayes=SEED), pd.DataFrame({"x": [12.0]})
    x, row = np.column_stack([np.ones(40), DATA.x]), np.array([1, 12])
    beta, rss = np.linalg.lstsq(x, DATA.y)[:2]
    leverage = row @ np.linalg.solve(x.T @ x, row)
    for kind, factor in (("mean", leverage), ("response", 1 + leverage)):
        assert_agrees(result.predict(new, kind, draws=True)[0], row @ beta, np.sqrt(factor * rss[0] / 36))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 39), min_size=1, max_size=30))
def test_a_row_is_predicted_alike_among_any_others(linear, rows):
    new = DATA.iloc[rows].assign(y=np.nan)
    table, draws = linear.predict(new), linear.predict(new, draws=True)
    pd.testing.assert_frame_equal(table, linear.predict().iloc[rows])
    np.testing.assert_allclose(table.Mean, draws.mean())
    totals = linear.predict(new, total="g", draws=True)
    np.testing.assert_allclose(totals, draws.T.groupby(new.g.to_numpy()).sum().T)


def test_simulated_values_depend_on_neither_blocks_nor_threads(linear, monkeypatch):
    first = linear.predict(kind="response", draws=True)
    monkeypatch.setattr(predictor, "BLOCK", 10**8)
    monkeypatch.setenv("BAYESREG_THREADS", "1")
    assert first.equals(linear.predict(kind="response", draws=True))
    np.testing.assert_allclose(linear.predict(kind="response", total=True, draws=True).Total, first.sum(axis=1))
    noise = (first - linear.predict(draws=True)).corr().to_numpy()
    assert np.abs(noise[np.triu_indices(40, 1)]).max() < 0.05


def test_each_copy_of_a_row_has_a_response_of_its_own():
    data = pd.DataFrame({"y": [0, 1], "f": [60, 40]})
    result = fit("y ~ 1", data, family="binomial", freq="f", bayes=SEED)
    exact = stats.betabinom(100, 40, 60)
    assert_agrees(result.predict(kind="response", total=True, draws=True).Total, exact.mean(), exact.std())
    assert_agrees(result.predict(total=True, draws=True).Total, 40, 100 * stats.beta(40, 60).std())


def test_memory_does_not_grow_as_rows_times_draws(monkeypatch):
    monkeypatch.setenv("BAYESREG_THREADS", "2")
    result = fit("y ~ x", DATA, bayes=dict(seed=1, nmc=2000))
    tracemalloc.start()
    result.predict({"x": np.linspace(0, 1, 10_000)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 10_000 * 2000 / 4


def test_an_empty_cell_is_not_predicted():
    data = DATA[(DATA.g != "d") | (DATA.t == 0)]
    with pytest.warns(ModelWarning, match="Aliased"):
        result = fit("y ~ g * t", data, bayes=SEED)
    assert result.predict(data).P50.notna().all()
    with pytest.raises(ModelError, match="row 1: it depends on"):
        result.predict({"g": ["d", "d"], "t": [0, 1]})
    with pytest.raises(ModelError, match="aliased"):
        result.contrast("t")


def test_a_column_that_the_strata_absorb():
    data = datasets.load("veteran").assign(large=lambda d: (d.celltype == "large") * 1.0)
    with pytest.warns(ModelWarning, match="Aliased"):
        result = fit("Surv(time, status) ~ karno + large + strata(celltype)", data, family="cox", bayes=SEED)
    assert len(result.predict(data, "link")) == len(data)
    with pytest.raises(ModelError, match="aliased"):
        result.predict(data.assign(large=1), "link")
    with pytest.raises(ModelError, match="kind='link'"):
        result.predict(data)


def test_no_quiet_number_where_the_link_gives_no_mean():
    result = fit("r ~ t", COUNTS, family="poisson", link="identity", bayes=dict(seed=1, nmc=2000))
    with pytest.warns(ModelWarning, match="missing for far"):
        table = result.predict(pd.DataFrame({"t": [0, 9]}, ["near", "far"]))
    assert table.loc["far"].isna().all() and table.loc["near"].notna().all()


def test_bad_arguments(linear):
    for call, message in [
        (lambda: linear.predict(kind="median"), "kind"),
        (lambda: linear.predict(effects="zero"), "has none"),
        (lambda: linear.predict(total="w"), "Unknown column"),
        (lambda: linear.predict(DATA.assign(g="e")), "did not see"),
        (lambda: fit("y ~ x", DATA).predict(), "bayes=True"),
        (lambda: linear.contrast("y"), "Unknown column"),
        (lambda: linear.contrast("g", units=2), "numeric"),
        (lambda: linear.contrast("t", at={"t": 1}), "varies"),
        (lambda: linear.contrast("t", "odds"), "scale"),
        (lambda: linear.odds_ratios("t"), "logit"),
    ]:
        with pytest.raises(ModelError, match=message):
            call()


def test_linear_contrasts_are_combinations_of_coefficients(linear):
    post = linear.outpost
    np.testing.assert_allclose(linear.contrast("t", draws=True)["t 1 vs 0"], post["t"], atol=1e-10)
    slopes = linear.contrast("x", units=2, at={"t": [0, 1]}, draws=True)
    np.testing.assert_allclose(slopes["x per 2 at t=1"], 2 * (post["scale(x)"] + post["t:scale(x)"]) / DATA.x.std())
    pairs = linear.contrast("g", draws=True)
    assert pairs.shape[1] == 6
    np.testing.assert_allclose(pairs["g d vs b"], post["g[T.d]"] - post["g[T.b]"], atol=1e-10)


def test_risks_are_standardised_over_the_trials(logistic):
    post = logistic.outpost
    risk = [
        (special.expit(post.Intercept + t * post.t) + special.expit(post.Intercept + t * post.t + post.z)) / 2
        for t in (0, 1)
    ]
    np.testing.assert_allclose(logistic.contrast("t", draws=True).iloc[:, 0], risk[1] - risk[0])
    assert logistic.contrast("t", "ratio").P50.iloc[0] == pytest.approx(np.median(risk[1] / risk[0]))
    uneven = fit("r/n ~ t + z", COUNTS.assign(n=[30, 30, 150, 30]), family="binomial", bayes=SEED)
    rows = uneven.predict({"t": [0, 0, 1, 1], "z": [0, 1, 0, 1]}, draws=True)
    np.testing.assert_allclose(uneven.contrast("t", draws=True).iloc[:, 0], rows @ [-0.25, -0.75, 0.25, 0.75])


def test_odds_ratios(logistic):
    np.testing.assert_allclose(
        logistic.odds_ratios("t", units=2, draws=True).iloc[:, 0], np.exp(2 * logistic.outpost.t)
    )
    data = datasets.load("travel").assign(choice=lambda d: d.choice == "yes")
    choice = fit("choice ~ wait", data, family=families.Choice(set="individual"), bayes=dict(seed=1, nmc=1000))
    np.testing.assert_allclose(choice.odds_ratios("wait", draws=True).iloc[:, 0], np.exp(choice.outpost.wait))
    assert (choice.predict(data[:40], "response", total="individual", draws=True) == 1).all(axis=None)


def test_the_effect_plot_draws_the_predictions(linear):
    lines = linear.plot("effect", "x", by="t", at={"g": "c"}).axes[0].lines
    x, y = lines[1].get_data()
    assert len(lines) == 2 and (x[0], x[-1]) == (DATA.x.min(), DATA.x.max())
    np.testing.assert_allclose(y, linear.predict(pd.DataFrame({"x": x, "t": 1, "g": "c"})).P50)
    assert [label.get_text() for label in linear.plot("effect", "g").axes[0].get_xticklabels()] == list("abcd")
