"""Predictions, contrasts and ratios are of the quantity that was asked for, and say what it is."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from bayesreg import ModelError, ModelWarning, datasets, fit
from bayesreg.inference.predict import predictor, settings

SEED = dict(seed=1, nmc=2000)
rng = np.random.default_rng(3)
DATA = pd.DataFrame({"x": rng.integers(1, 10, 60) * 10.0, "arm": ["a", "b"] * 30, "site": np.arange(60) // 10})
DATA["t"] = rng.uniform(1, 3, 60)
DATA["y"] = np.exp(2 + 0.5 * (DATA.arm == "b") + DATA.site / 5 + rng.normal(0, 0.3, 60))
DATA["event"] = rng.random(60) < 0.3 + 0.4 * (DATA.x > 45)


@pytest.fixture(scope="module")
def linear():
    return fit("y ~ x", DATA, bayes=SEED)


@pytest.fixture(scope="module")
def grouped():
    return fit("y ~ x + (1 | site)", DATA, bayes=SEED)


def noise(result, new, **options):
    return (result.predict(new, "response", draws=True, **options) - result.predict(new, draws=True)).to_numpy()


SAME = pd.DataFrame({"x": [10.0, 10, 10], "id": ["p", "q", "r"], "tags": [[1], [2], []]})


@pytest.mark.parametrize(
    ("other", "seed"),
    [(SAME.set_axis([3, 4, 5]), None), (SAME.assign(id="s"), None), (SAME.assign(x=[10, 10, 20]), None), (SAME, 0)],
)
def test_no_two_responses_share_their_noise(linear, other, seed):
    both = np.hstack([noise(linear, SAME), noise(linear, other, seed=seed)])
    assert np.abs(np.corrcoef(both.T) - np.eye(6)).max() < 4.5 / np.sqrt(2000)
    np.testing.assert_array_equal(both[:, 3:], noise(linear, other.copy(), seed=seed))


def test_new_groups_are_counted_and_keep_their_effects_under_any_seed(grouped):
    new = {"x": [10, 10, 20], "site": [0, 77, 77]}
    with pytest.warns(ModelWarning, match=r"new groups: 2 of 3 \(site = 77\)"):
        assert "new groups: 2 of 3" in repr(grouped.predict(new))
    means = [grouped.predict(new, effects="new", draws=True, seed=seed) for seed in (None, 5)]
    pd.testing.assert_frame_equal(*means)
    assert len(grouped.predict({"x": [10]}, effects="zero")) == 1


@pytest.mark.parametrize("kind", ["mean", "link", "response"])
def test_a_missing_predictor_gives_a_missing_row_and_total(linear, kind):
    new = pd.DataFrame({"x": [DATA.x[0], np.nan, 30], "part": ["u", "v", "v"]})
    with pytest.warns(ModelWarning, match="missing for 1: a predictor is missing in row 1"):
        assert linear.predict(new, kind).P50.isna().tolist() == [False, True, False]
    with pytest.warns(ModelWarning, match="missing for v: a predictor is missing in row 1"):
        table = linear.predict(new, kind, total="part")
    assert table.P50.isna().tolist() == [False, True] and "tail" not in table.attrs["note"]


@pytest.mark.parametrize("kind", ["mean", "response"])
def test_many_totals_take_little_memory_and_are_the_sums_of_their_rows(linear, kind, monkeypatch):
    monkeypatch.setenv("BAYESREG_THREADS", "2")
    monkeypatch.setattr(predictor, "BLOCK", 2**15)
    monkeypatch.setattr(predictor, "_HELD", 2**18)
    new = pd.DataFrame({"x": np.linspace(10, 90, 4000), "id": np.arange(4000) % 2000})
    tracemalloc.start()
    table = linear.predict(new, kind, total="id")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * 2000 / 2
    np.testing.assert_allclose(table.Mean, linear.predict(new, kind).Mean.groupby(new.id).sum())


def test_a_total_of_proportions_counts_events():
    counts = pd.DataFrame({"r": [2, 5, 7], "n": [10, 12, 11], "x": [0, 1, 1], "f": [1, 2, 3]})
    result = fit("r/n ~ x", counts, family="binomial", freq="f", bayes=SEED)
    expected = result.predict(draws=True) @ (counts.n * counts.f)
    np.testing.assert_allclose(result.predict(total=True, draws=True).Total, expected)


@pytest.mark.parametrize(
    ("left", "unit"),
    [
        ("np.log(y)", 1),
        ("log2(y)", 1 / np.log(2)),
        ("np.log10(y / t)", 1 / np.log(10)),
        ("np.log(y / t**2)", 1),
        ("np.log(y + t)", 1),
        ("I(np.log(y) - np.log(t))", 1),
        ("I(100 * np.log(y))", 100),
    ],
)
def test_a_ratio_for_a_logged_response_is_of_geometric_means(left, unit):
    result = fit(f"{left} ~ arm", DATA, bayes=SEED)
    ratio = result.contrast("arm", "ratio", draws=True).iloc[:, 0]
    np.testing.assert_allclose(ratio, np.exp(result.outpost["arm[T.b]"] / unit))
    assert "geometric means" in repr(result.contrast("arm", "ratio"))
    assert all(f"scale of {left}" in repr(table) for table in (result.contrast("arm"), result.predict()))


@pytest.mark.parametrize("left", ["np.sqrt(y)", "np.log1p(y)", "np.log(y + 1)", "I(1 / y)", "scale(y)", "I(y + 100)"])
def test_other_transforms_have_no_ratio(left):
    with pytest.raises(ModelError, match="no ratio on the data's own scale"):
        fit(f"{left} ~ arm", DATA, bayes=SEED).contrast("arm", "ratio")


@pytest.mark.parametrize("left", ["I(y / 60)", "I(y / t)", "I(y + t)"])
def test_a_change_of_units_keeps_the_ratio_of_means(left):
    result = fit(f"{left} ~ arm", DATA, bayes=SEED)
    expected = 1 + result.outpost["arm[T.b]"] / result.outpost.Intercept
    np.testing.assert_allclose(result.contrast("arm", "ratio", draws=True).iloc[:, 0], expected)


def test_a_contrast_under_an_offset_names_its_exposure():
    result = fit("y ~ arm + offset(np.log(t))", DATA.assign(y=DATA.y.round()), family="poisson", bayes=SEED)
    assert f"own exposure in offset(np.log(t)) (on average t={DATA.t.mean():.6g})" in repr(result.contrast("arm"))
    rate = result.contrast("arm", at={"t": 1})
    assert rate.index[0] == "arm b vs a at t=1"
    assert result.contrast("arm").Mean.item() == pytest.approx(DATA.t.mean() * rate.Mean.item())


@pytest.mark.parametrize(
    "term", ["I(x > 45)", "np.where(x >= 50, 1, 0)", "np.floor(x / 50)", "C(x > 40)", "pd.cut(x, [0, 45, 90])"]
)
def test_a_number_that_acts_in_steps_is_compared_across_them(term):
    result = fit(f"event ~ {term}", DATA, family="binomial", bayes=SEED)
    ratios = result.odds_ratios("x", draws=True)
    assert list(ratios) == ["x 50 to 90 vs 10 to 40"]
    np.testing.assert_allclose(np.log(ratios.iloc[:, 0]), result.outpost[list(result.chains)[1]])
    np.testing.assert_allclose(result.contrast("x"), result.contrast("x", values=[10, 90]))
    np.testing.assert_allclose(result.odds_ratios("x", units=20, at={"x": 35}, draws=True), ratios)
    with pytest.raises(ModelError, match="exactly 1"):
        result.odds_ratios("x", units=0.01)


def test_a_change_that_moves_nothing_is_refused():
    hinge = fit("event ~ np.maximum(x - 70, 0)", DATA, family="binomial", bayes=SEED)
    with pytest.raises(ModelError, match="where the change starts"):
        hinge.odds_ratios("x")
    both = fit("event ~ x + I(x > 45)", DATA, family="binomial", bayes=SEED)
    assert "only where the change crosses it" in repr(both.odds_ratios("x"))
    with pytest.raises(ModelError, match="alters no row's mean"):
        fit("y ~ I(x > 45)", DATA, bayes=SEED).contrast("x", units=1)


def test_numbers_that_label_groups_are_not_added_to(grouped):
    effects = grouped.effects("site", draws=True).to_numpy()
    np.testing.assert_allclose(grouped.contrast("site", draws=True)["site 5 vs 0"], effects[:, 5] - effects[:, 0])


def test_an_ordered_factor_inside_an_expression_has_a_contrast():
    data = DATA.assign(g=pd.Categorical.from_codes(DATA.site % 3, ["low", "mid", "high"], ordered=True))
    result = fit("y ~ I(g >= 'mid')", data, bayes=SEED)
    step = result.outpost[list(result.chains)[1]].mean()
    assert result.contrast("g").Mean.tolist() == pytest.approx([step, step, 0])


@pytest.mark.parametrize("term", ["bs(x, df=4)", "poly(x, 2)", "scale(x)", "np.log(x)"])
def test_a_smooth_term_has_a_contrast_per_unit(term):
    result = fit(f"y ~ {term}", DATA, bayes=SEED)
    gain = result.predict(DATA.assign(x=DATA.x + 1)).Mean - result.predict().Mean
    assert result.contrast("x").Mean["x per 1"] == pytest.approx(gain.mean())


@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
def test_ratios_use_the_random_slope_of_the_group_that_is_named():
    formula = "Surv(time, status) ~ karno + (0 + karno | celltype) + (1 | trt)"
    result = fit(formula, datasets.load("veteran"), family="cox", bayes=dict(seed=1, nmc=300, nbi=100))
    own, fixed = result.effects("celltype", draws=True), result.outpost.karno.to_numpy()
    ratios = result.hazard_ratios("karno", at={"celltype": ["adeno", "large"]}, draws=True)
    np.testing.assert_allclose(np.log(ratios), fixed[:, None] + own[["adeno", "large"]].to_numpy())
    assert "slopes by celltype are at zero" in repr(result.hazard_ratios("karno"))
    with pytest.warns(ModelWarning, match="celltype = other"):
        result.hazard_ratios("karno", at={"celltype": "other"})
    with pytest.raises(ModelError, match="does not depend on trt"):
        result.hazard_ratios("karno", at={"trt": "test"})


def test_the_typical_row_counts_frequencies():
    data = pd.DataFrame({"y": [1.0, 3, 2, 5, 4], "x": [1.0, 2, 3, 4, 5], "g": list("aaabb"), "f": [1, 1, 1, 1, 6]})
    assert settings.typical_row(fit("y ~ x + g", data, freq="f").model.design) == {"x": 4.0, "g": "b"}
