"""Hazard ratios, survival curves, restricted means and their plots."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import assert_agrees, errors_off

from bayesreg import ModelError, ModelWarning, datasets, fit, load
from bayesreg.families import Cox, Piecewise
from bayesreg.likelihoods.survival.baseline import Baseline, Start

VETERAN = datasets.load("veteran")
NEW = VETERAN.iloc[[0, 100]]


@functools.cache
def fitted(right, family="cox"):
    return fit(f"Surv(time, status) ~ {right}", VETERAN, family=family, bayes=dict(seed=1, nmc=2000, nbi=100))


def test_ratios_for_pairs_units_and_interactions():
    result = fitted("trt * karno + celltype + np.log(age)")
    b = result.outpost

    def check(expected, *args, **options):
        np.testing.assert_allclose(np.log(result.hazard_ratios(*args, **options, draws=True)).T, expected, atol=1e-12)

    table = result.hazard_ratios("celltype")
    assert len(table) == 6 and table.columns[0] == "P50"
    expected = np.exp(b["celltype[T.squamous]"] - b["celltype[T.large]"]).median()
    assert table.loc["celltype squamous vs large", "P50"] == pytest.approx(expected)
    check([b["trt[T.test]"] + k * b["trt[T.test]:karno"] for k in (40, 80)], "trt", at={"karno": [40, 80]})
    check([b["trt[T.test]"] + VETERAN.karno.mean() * b["trt[T.test]:karno"]], "trt")
    check([-10 * b.karno, -10 * (b.karno + b["trt[T.test]:karno"])], "karno", units=-10)
    check([np.log(1.2) * b["np.log(age)"]], "age", units=10, at={"age": 50})


def test_ratios_that_the_data_cannot_give():
    result = fitted("trt + karno:celltype + strata(celltype)")
    assert result.hazard_ratios("trt").notna().all(axis=None)
    with pytest.raises(ModelError, match="baseline hazard of its own"):
        result.hazard_ratios("celltype")
    with pytest.warns(ModelWarning, match="Aliased"):
        twins = fit("time*status(0) ~ age + twin", VETERAN.assign(twin=VETERAN.age), family="cox", bayes=dict(seed=1))
    with pytest.raises(ModelError, match="twin, left out as aliased"):
        twins.hazard_ratios("age")


def test_a_weibull_has_both_ratios_and_a_lognormal_one():
    result = fitted("trt", "weibull")
    b = result.outpost["trt[T.test]"]
    np.testing.assert_allclose(result.time_ratios("trt", draws=True).iloc[:, 0], np.exp(b))
    np.testing.assert_allclose(result.hazard_ratios("trt", draws=True).iloc[:, 0], np.exp(-b / result.outpost.Scale))
    with pytest.raises(ModelError, match="not proportional"):
        fitted("trt", "lognormal").hazard_ratios("trt")


@pytest.mark.parametrize("events", [1, 2, 3])
@pytest.mark.parametrize("family", ["exponential", "cox"])
def test_moments_need_enough_reference_events(events, family):
    """There are too few draws here to judge a tail by, so this is the search of the posterior alone."""
    data = pd.DataFrame({"t": [*range(1, 11), *range(2, 12)], "x": [1] * 10 + [0] * 10})
    data["e"] = (data.x == 1) | (data.index < 10 + events)
    row = fit("Surv(t, e) ~ x", data, family=family, bayes=dict(seed=1, nmc=900)).hazard_ratios("x").iloc[0]
    assert np.isfinite(row[["P50", "Mean", "StdDev"]]).tolist() == [True, events > 1, events > 2]


def test_cox_curves_carry_the_baseline_uncertainty():
    """Given the coefficient each jump is gamma, so at an event time the curve's moments are products."""
    result = fitted("karno + strata(trt)")
    draws = result.survival(NEW, [8, 52], draws=True)
    for (label, time), values in draws.items():
        rows = VETERAN[VETERAN.trt == NEW.trt[label]]
        moments, deaths = np.unique(rows.time[(rows.status == 1) & (rows.time <= time)], return_counts=True)
        risks = np.exp(np.outer(result.outpost.karno, rows.karno - NEW.karno[label]))
        sums = risks @ (rows.time.to_numpy()[:, None] >= moments)
        for power in (1, 2):
            assert errors_off(values**power - np.prod((1 + power / sums) ** -deaths, axis=1), 0) < 4.5


@pytest.mark.parametrize("family", ["cox", Piecewise(3), "weibull"])
def test_the_restricted_mean_is_the_area_under_the_curve_in_every_draw(family):
    result = fitted("karno + trt" if family == "weibull" else "karno + strata(trt)", family)
    curves = result.survival(NEW, np.arange(0.25, 100, 0.5), draws=True)
    areas = result.rmst(NEW, 100, draws=True)
    np.testing.assert_allclose(areas, curves.T.groupby("Row").sum().T / 2, rtol=3e-4)
    np.testing.assert_allclose(result.rmst(NEW, [100, 200])["Mean"].iloc[::2], areas.mean())
    assert (result.survival(NEW, 0)["Lower"] == 1).all()


def test_the_baseline_is_right_however_wide_the_predictor():
    """Each event's risk dwarfs all later ones, so the jump there is an exponential variable over that risk."""
    model = fit("Surv(t, e) ~ offset(o)", {"t": [1, 2, 3], "e": [1, 1, 1], "o": [900, 0, -900]}, family="cox").model
    eta = np.tile(model.design.offset, (4000, 1))
    (path,) = Baseline(model.likelihood).draw(eta, [Start(0, -np.inf)], np.random.default_rng(1))
    logs = path.at(np.array([1.0, 2.0, 3.0])).log_cumulative
    assert all(errors_off(values, 1) < 4.5 for values in np.exp(logs + eta).T)


def test_a_cox_curve_ends_with_the_follow_up():
    result = fitted("karno + strata(trt)")
    with pytest.warns(ModelWarning, match="missing at 600"):
        assert result.survival(NEW, 600)["P50"].isna().tolist() == [True, False]
    with pytest.raises(ModelError, match=r"row 0 \(value 553\)"):
        result.rmst(NEW, 600)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda r: r.hazard_ratios("karn"), "Did you mean 'karno'"),
        (lambda r: r.hazard_ratios("karno", at={"age": 50}), "does not depend on age"),
        (lambda r: r.hazard_ratios("karno", units=0), "other than 0"),
        (lambda r: r.time_ratios("karno"), "log time"),
        (lambda r: r.survival(), "needs `new`"),
        (lambda r: r.survival(NEW, [-1]), "negative"),
        (lambda r: r.survival(NEW.assign(trt="other")), "no stratum other"),
        (lambda r: r.rmst(NEW, np.inf), "finite"),
        (lambda r: r.plot("survival", new=VETERAN), "at most 8"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ModelError, match=message):
        call(fitted("karno + strata(trt)"))


def test_plots_show_the_tables():
    result = fitted("karno + strata(trt)")
    lines = result.plot("survival", new=NEW[["trt"]].assign(karno=60)).axes[0].lines
    assert [line.get_label() for line in lines[::2]] == ["trt=standard", "trt=test", "Kaplan-Meier"]
    np.testing.assert_allclose(
        lines[0].get_ydata(), result.survival(NEW[:1].assign(karno=60), lines[0].get_xdata()).P50
    )
    assert lines[1].get_ydata()[1] == pytest.approx(68 / 69)
    assert result.plot("rmst", by="karno").axes[0].lines[1].get_label() == "karno=60"
    marks = result.plot("hazard_ratios", column="karno", units=10).axes[0].lines[1]
    np.testing.assert_allclose(marks.get_xdata(), result.hazard_ratios("karno", units=10).P50)


@pytest.mark.parametrize("ties", ["breslow", "efron", "discrete", "exact"])
def test_curves_under_heavy_ties(ties):
    x = np.repeat([0, 1], 200)
    t = np.concatenate([np.ceil(np.log((np.arange(200) + 0.5) / 200) / np.log(1 - p)) for p in (0.27, 0.5)])
    data = pd.DataFrame({"x": x, "t": np.minimum(t, 4), "e": t <= 4}).value_counts().reset_index()
    result = fit("Surv(t, e) ~ x", data, family=Cox(ties), freq="count", bayes=dict(seed=1, nmc=2000, nbi=100))
    table = result.survival({"x": [0, 1]}, [1, 2, 2.5, 3])
    np.testing.assert_allclose(table["P50"], np.power.outer([0.73, 0.5], [1, 2, 2, 3]).ravel(), atol=0.012)
    assert result.rmst({"x": [1]}, 3)["P50"].iloc[0] == pytest.approx(1.75, abs=0.025)


@pytest.mark.parametrize("ties", [None, "efron", "discrete"])
def test_with_no_coefficients_the_chance_at_a_heavy_tie_is_beta(ties):
    data = {"t": [1, 2], "e": [1, 0], "f": [45, 15]}
    draws = fit("Surv(t, e) ~ 1", data, family=Cox(ties), freq="f", bayes=dict(seed=1)).survival(times=1, draws=True)
    assert_agrees(draws.iloc[:, 0], 16 / 61, np.sqrt(16 * 45 / 62) / 61)


def test_with_no_coefficients_the_curves_follow_kaplan_meier(tmp_path):
    result = fitted("strata(trt, prior)")
    table = result.survival(NEW, [100])
    for label, row in NEW.iterrows():
        rows = VETERAN[(VETERAN.trt == row.trt) & (VETERAN.prior == row.prior)]
        times = np.unique(rows.time[rows.time <= 100])
        alive = np.prod([1 - rows.status[rows.time == t].sum() / (rows.time >= t).sum() for t in times])
        assert table.loc[(label, 100), "P50"] == pytest.approx(alive, abs=0.025)
    assert "Censored" in str(result)
    result.save(tmp_path / "fit.bayesreg")
    pd.testing.assert_frame_equal(load(tmp_path / "fit.bayesreg").survival(NEW, [100]), table)


def test_bands_cover_before_and_among_the_first_events():
    rng, truth, covered = np.random.default_rng(1), np.array([0.99, 0.95, 0.9, 0.5]), []
    for _ in range(200):
        model = fit("Surv(t, e) ~ 1", {"t": rng.exponential(size=40), "e": np.ones(40)}, family="cox").model
        (path,) = Baseline(model.likelihood).draw(np.zeros((1000, 40)), [Start(0, -np.inf)], rng)
        lower, upper = np.quantile(path.at(-np.log(truth)).survival(np.zeros((1000, 1))), [0.025, 0.975], axis=0)
        covered.append((lower <= truth) & (truth <= upper))
    assert (np.mean(covered, axis=0) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 200)).all()


def test_the_baseline_does_not_depend_on_what_is_asked():
    result = fitted("karno + strata(trt)")
    everything = result.survival(VETERAN[90:110], [10, 95.5, 300], draws=True)
    np.testing.assert_allclose(result.survival(NEW[1:], 95.5, draws=True)[100, 95.5], everything[100, 95.5], rtol=1e-12)


@pytest.mark.parametrize("family", ["cox", Piecewise([1100.5])])
def test_curves_are_conditional_on_entry(family):
    """Moving every time on by 1,000 changes nothing but the clock."""
    data = VETERAN.assign(start=1000.0, stop=VETERAN.time + 1000.0)
    late = fit("Surv(start, stop, status) ~ karno", data, family=family, bayes=dict(seed=1, nmc=2000, nbi=100))
    plain, new = fitted("karno", family if family == "cox" else Piecewise([100.5])), {"karno": [60]}
    table = late.survival(new, [1050, 1200])
    np.testing.assert_allclose(table["Mean"], plain.survival(new, [50, 200])["Mean"], atol=0.01)
    assert "alive at entry, at time 1000" in table.attrs["note"]
    assert late.rmst(new, 1200)["Mean"].iloc[0] == pytest.approx(1000 + plain.rmst(new, 200)["Mean"].iloc[0], abs=1)
    with pytest.warns(ModelWarning, match="missing at 500"):
        assert late.survival(new, 500).isna().all(axis=None)
    both = late.survival(new, [1060.5, 1200], draws=True).to_numpy()
    own = late.survival(new | {"start": [1060.5]}, 1200, draws=True)
    np.testing.assert_allclose(own.iloc[:, 0], both[:, 1] / both[:, 0])
    assert late.plot("survival").axes[0].lines[0].get_xdata()[0] == 1000
    assert late.plot("rmst").axes[0].lines[0].get_ydata()[0] == 1000


def test_a_cox_curve_crosses_no_time_without_anyone_at_risk():
    data = {"s": [0, 0, 0, 10, 10, 10], "t": [1, 2, 3, 11, 12, 13], "e": [1, 1, 0, 1, 1, 0]}
    result = fit("Surv(s, t, e) ~ 1", data, family="cox", bayes=dict(seed=1))
    with pytest.warns(ModelWarning, match="missing at"):
        table = result.survival({"s": [0, 5]}, [2, 12])
    np.testing.assert_allclose(table["Mean"], [0.5, np.nan, np.nan, 0.5], atol=0.01)


def test_a_stratum_with_no_events_has_no_cox_curve():
    data = VETERAN.assign(status=VETERAN.status * (VETERAN.trt == "test"))
    result = fit("Surv(time, status) ~ karno + strata(trt)", data, family="cox", bayes=dict(seed=1, nmc=2000))
    with pytest.raises(ModelError, match="row 0: its stratum has no events"):
        result.survival(NEW, 30)
    assert result.plot("survival").axes[0].lines[0].get_label() == "trt=test"


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_a_missing_predictor_gives_a_missing_curve(family):
    result, new = fitted("karno + trt", family), NEW.assign(karno=[np.nan, 60])
    for table in (result.survival(new, 30), result.rmst(new, 30)):
        assert table["P50"].isna().tolist() == [True, False]


def test_a_table_holds_few_curves_at_once():
    result = fitted("karno + strata(trt)")
    result.survival(NEW, 1)
    tracemalloc.start()
    table = result.survival(VETERAN[::2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(table) * 2000 * 8 / 3
