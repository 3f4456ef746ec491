"""Effects, ranks, predictions for groups, their plots, and `normal_means`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import assert_agrees

import bayesreg
from bayesreg import ModelError, datasets, fit, normal_means, priors, ranks

SCHOOLS, SLEEP, CBPP = map(datasets.load, ("schools", "sleepstudy", "cbpp"))


@pytest.fixture(scope="module")
def sleep():
    return fit("Reaction ~ Days + (Days | Subject)", SLEEP, bayes=dict(seed=1, nchain=2, nmc=3000))


@pytest.fixture(scope="module")
def herds():
    return fit("incidence/size ~ C(period) + (1 | herd)", CBPP, family="binomial", bayes=dict(seed=1, nmc=4000))


def test_effects_are_those_of_lme4(sleep):
    # ranef(lmer(Reaction ~ Days + (Days | Subject), sleepstudy))$Subject[1:2, "Days"] in lme4 1.1-31, which takes the
    # SDs as known.
    table = sleep.effects("Subject")
    np.testing.assert_allclose(table.loc[[(308, "Days"), (309, "Days")], "Mean"], [9.1990, -8.6197], atol=0.3)
    slopes = sleep.effects(effect="Days", draws=True)
    assert slopes[308].mean() == pytest.approx(table.loc[(308, "Days"), "Mean"])
    assert bayesreg.summarize(slopes).chains["308"].shape == (2, 3000)


def test_predictions_add_the_right_effects(sleep):
    new, post = pd.DataFrame({"Subject": [309.0, 308.0], "Days": [2, 7]}), sleep.outpost
    fixed = sleep.predict(new, effects="zero", draws=True).to_numpy()
    np.testing.assert_allclose(fixed[:, 1], post["Intercept"] + 7 * post["Days"])
    own = sleep.effects(draws=True)[308] @ np.array([1, 7])
    np.testing.assert_allclose(sleep.predict(new, draws=True).to_numpy()[:, 1], fixed[:, 1] + own)


@pytest.mark.filterwarnings("ignore:Rows in new groups")
def test_a_new_group_draws_one_effect_from_the_population(sleep):
    new, post = pd.DataFrame({"Subject": ["N", "M"] * 200, "Days": 5}), sleep.outpost
    drawn = sleep.predict(new, draws=True) - sleep.predict(new, effects="zero", draws=True)
    assert drawn[0].equals(drawn[398]) and abs(drawn[0].corr(drawn[1])) < 0.06
    np.testing.assert_allclose(sleep.predict(new[1:2], draws=True)[1], sleep.predict(new, draws=True)[1], rtol=1e-12)
    a, b = post["sd(Subject)"], 5 * post["sd(Days|Subject)"]
    sd = np.sqrt(a**2 + b**2 + 2 * a * b * post["cor(Intercept,Days|Subject)"])
    assert_agrees(drawn[0].to_numpy() / sd, 0, 1)
    assert sleep.predict(SLEEP[:1], effects="new")["StdDev"].item() > 2 * sleep.predict(SLEEP[:1])["StdDev"].item()


def test_observed_and_expected_counts(herds):
    observed = CBPP.groupby("herd")["incidence"].sum()
    fitted, expected = (herds.predict(kind="response", total="herd", effects=e)["Mean"] for e in ("fitted", "zero"))
    assert fitted.sum() == pytest.approx(observed.sum(), rel=0.02)
    assert (fitted - observed).abs().sum() < (expected - observed).abs().sum() / 2


def test_nested_levels_are_named():
    data = SLEEP.assign(week=SLEEP.Days // 5)
    result = fit("Reaction ~ Days + (1 | Subject/week)", data, bayes=dict(seed=1, nmc=4000))
    assert list(result.effects("Subject:week").index[:2]) == ["308:0", "308:1"]
    for arguments, words in (((), "Name one"), (("week",), "Unknown group"), (("Subject", "Days"), "Unknown effect")):
        with pytest.raises(ModelError, match=words):
            result.effects(*arguments)


@pytest.mark.parametrize("kind", ["caterpillar", "rank", "funnel", "shrinkage"])
def test_plots_show_every_level(herds, kind):
    ax = herds.plot(kind, group="herd").axes[0]
    assert {label.get_text() for label in [*ax.get_yticklabels(), *ax.texts]} & {"1", "7", "13", "14"}
    marks = [len(c.get_offsets()) for c in ax.collections] + [len(line.get_xdata()) for line in ax.lines]
    assert 15 in marks


def test_the_funnel_shows_the_raw_estimates():
    result = normal_means(SCHOOLS.y, SCHOOLS.s, dict(seed=1))
    precision, estimate = result.plot("funnel").axes[0].collections[0].get_offsets().T
    np.testing.assert_allclose(precision, 1 / SCHOOLS.s)
    assert np.ptp(SCHOOLS.y - estimate) < 1e-9


def test_ranks_by_hand():
    draws = pd.DataFrame({"Chain": 1, "a": [1, 5, 2, 0], "b": [2, 1, 2, 1], "c": [3, 2, 9, 2], "LogPost": 0.0})
    table = ranks(draws)
    assert table["Mean"].to_dict() == {"a": 1.625, "b": 1.625, "c": 2.75}
    assert list(table["ProbFirst"]) == [0.625, 0.375, 0] and list(table["ProbLast"]) == [0.25, 0, 0.75]


@settings(deadline=None, derandomize=True, max_examples=30)
@given(arrays(float, st.tuples(st.integers(1, 9), st.integers(2, 6)), elements=st.integers(-3, 3)))
def test_ranks_share_out_the_places(values):
    table, count = ranks(pd.DataFrame(values)), values.shape[1]
    assert list(table[["Mean", "ProbFirst", "ProbLast"]].sum()) == pytest.approx([count * (count + 1) / 2, 1, 1])
    np.testing.assert_allclose(ranks(pd.DataFrame(-values))["ProbFirst"], table["ProbLast"])


def test_ranks_need_draws(herds):
    with pytest.raises(ModelError, match="draws=True"):
        ranks(herds.effects())
    with pytest.raises(ModelError, match="missing"):
        ranks(pd.DataFrame({"a": [1, np.nan], "b": 0}))


def test_normal_means_against_quadrature():
    x, s = np.array([1.0, 9, -4, 15, 3, 6]), np.array([1.0, 2, 3, 2, 5, 1])
    result = normal_means(x, s, dict(seed=1, groupprior=priors.Improper(lower=0.01, upper=1000)))
    variance = np.geomspace(0.01, 1000, 4000)[:, None] ** 2
    w = 1 / (variance + s**2)
    total = w.sum(1, keepdims=True)
    mu = (w * x).sum(1, keepdims=True) / total
    loglike = 0.5 * (np.log(w) - w * (x - mu) ** 2).sum(1)
    given, spread = mu + variance * w * (x - mu), variance * w * s**2 + (w * s**2) ** 2 / total
    weights = np.exp(loglike) / np.sqrt(total[:, 0])
    mean = np.average(given, 0, weights)
    sd, table = np.sqrt(np.average(spread + (given - mean) ** 2, 0, weights)), result.tables["NormalMeans"]
    assert (np.abs(table["Mean"] - mean) < 0.03 * sd).all() and (np.abs(table["StdDev"] / sd - 1) < 0.02).all()
    np.testing.assert_allclose(table["EBMean"], given[loglike.argmax()], atol=0.01)
    assert list(result.chains) == ["mu", "sigma", "eta"]


def test_normal_means_follow_units_and_labels(tmp_path):
    x, s = (SCHOOLS.set_index("school")[name] for name in "ys")
    result = normal_means(x, s, dict(seed=1))
    table = result.tables["NormalMeans"]
    pd.testing.assert_frame_equal(
        normal_means(x / 1e5, s / 1e5, dict(seed=1)).tables["NormalMeans"] * 1e5, table, atol=0.3
    )
    assert list(table.index) == list("ABCDEFGH") == list(result.effects().index) and (table["EBStdDev"] < 1e-9).all()
    assert "Mean" not in normal_means(x, 10, bayes=False).tables["NormalMeans"]
    result.save(tmp_path / "means.bayesreg")
    pd.testing.assert_frame_equal(bayesreg.load(tmp_path / "means.bayesreg").tables["NormalMeans"], table)


@pytest.mark.parametrize(
    "x, s, words", [([1], [1], "two or more"), ([1, 2], [1], "shapes"), ([1, 2], [1, 0], "positive")]
)
def test_bad_means(x, s, words):
    with pytest.raises(ModelError, match=words):
        normal_means(x, s)
