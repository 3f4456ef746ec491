"""A name in the stacked tables and draws of `by=` has one meaning."""

import numpy as np
import pandas as pd
import pytest

import bayesreg
from bayesreg import ModelError, ModelWarning, families, fit, priors
from bayesreg.datasets import load

QUICK = dict(seed=1, nmc=1000)
NO_BLACK_NONSMOKERS = load("birthwt").query("race != 'black' or smoke == 1")


def test_groups_share_the_cut_points_of_all_the_rows():
    data, family = load("veteran"), families.Piecewise(4)
    results = fit("Surv(time, status) ~ 1", data, family=family, by="trt")
    whole = fit("Surv(time, status) ~ 1", data, family=family).tables["Partition"]
    for key, rows in data.groupby("trt"):
        np.testing.assert_array_equal(results.tables["Partition"].loc[key, "Lower"], whole["Lower"])
        cut = whole["Upper"].iloc[0]
        rate = rows.query("time < @cut")["status"].sum() / rows["time"].clip(upper=cut).sum()
        assert results.tables["ParameterEstimates"].loc[(key, "Lambda1"), "Estimate"] == pytest.approx(rate, 1e-6)


def test_shared_intervals_are_joined_until_each_group_has_events_in_each():
    data = pd.DataFrame({"t": [*range(1, 21), *range(11, 31)], "e": 1, "g": np.repeat(["early", "late"], 20)})
    with pytest.warns(ModelWarning, match="share their intervals"):
        partition = fit("Surv(t, e) ~ 1", data, family="piecewise", by="g").tables["Partition"]
    assert (partition["Events"] > 0).all() and partition.loc["early", "Lower"].equals(partition.loc["late", "Lower"])


def test_a_reference_level_that_differs_is_in_the_name(tmp_path):
    with pytest.warns(ModelWarning, match="in braces"):
        bayes = QUICK | {"outpost": tmp_path / "draws.csv"}
        results = fit("bwt ~ race + age", NO_BLACK_NONSMOKERS, by="smoke", bayes=bayes)
    for stack in (results, bayesreg.summarize(tmp_path / "draws.csv")):
        means = stack.derive(kg="race[T.white] / 1000").tables["PostSummaries"]["Mean"]
        for key, level in enumerate(["other", "black"]):
            own = results[key].tables["PostSummaries"]["Mean"]
            assert means[key, f"race[T.white] {{reference race = {level}}}"] == own["race[T.white]"]
            assert {f"Intercept {{reference race = {level}}}", f"kg {{reference race = {level}}}", "age"} < set(
                means[key].index
            )
        assert stack.prob("race[T.white] > 0")["Meaning"].is_unique and "Meaning" not in stack.prob("age > 0")
    shared = fit("bwt ~ race + age", NO_BLACK_NONSMOKERS, by="smoke", ref={"race": "white"})
    assert len(shared.tables["ParameterEstimates"].xs("race[T.other]", level="Parameter")) == 2
    with pytest.raises(ModelError, match="would mean different things"):
        bayes = QUICK | {"coeffprior": {"race[T.white]": priors.Normal(100, sd=100)}}
        fit("bwt ~ race", NO_BLACK_NONSMOKERS, by="smoke", bayes=bayes)


@pytest.mark.parametrize("term", ["scale(lwt)", "I(lwt / lwt.mean())", "bs(lwt, df=3)", "C(race, Sum)"])
def test_so_is_a_coding_that_depends_on_the_rows(term):
    with pytest.warns(ModelWarning, match="in braces"):
        table = fit(f"bwt ~ age + {term}", NO_BLACK_NONSMOKERS, by="smoke").tables["ParameterEstimates"]
    shared = set(table.loc[0].index) & set(table.loc[1].index)
    assert "age" in shared and not any(name.startswith(("Intercept", term)) for name in shared)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_file_of_draws_gives_each_group_back(suffix, tmp_path):
    path = tmp_path / f"draws.{suffix}"
    results = fit("bwt ~ lwt", load("birthwt"), by=["race", "smoke"], bayes=QUICK | {"outpost": path})
    pd.testing.assert_frame_equal(bayesreg.summarize(path).tables["PostIntervals"], results.tables["PostIntervals"])
    pd.testing.assert_series_equal(bayesreg.prob(path, "lwt > 0")["Prob"], results.prob("lwt > 0")["Prob"])


def test_a_parameter_before_the_iteration_is_not_a_group():
    draws = pd.DataFrame({"a": np.random.default_rng(0).normal(size=4000), "Iteration": np.tile(range(2000), 2)})
    draws = draws.assign(Chain=np.repeat([1, 2], 2000), **{"Log Like": 0.0, "Log Post": 0.0})
    assert list(bayesreg.summarize(draws).chains) == ["a"]


@pytest.mark.parametrize(
    "ids",
    [
        pd.array([2**53 + 1, 2**53, 2**53 + 2], "int64"),
        pd.array([2**53 + 1, 2**53, 2**53 + 2, None], "Int64"),
        pd.array([2**63 + 1, 2**63, 2**63 + 2], "uint64"),
        pd.array([b"\xec\xf3", b"\xe6\xe5", b"ok"], object),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.filterwarnings("ignore:.*rows are in no group")
def test_long_ids_and_byte_strings_stay_apart(ids, suffix, tmp_path):
    group = np.repeat(range(len(ids)), 8)
    data = pd.DataFrame({"id": ids.take(group), "y": 10 * group + np.tile([-1.0, 1], len(group) // 2)})
    results = fit("y ~ 1", data, by="id", bayes=QUICK | {"outpost": tmp_path / f"draws.{suffix}"})
    for stack in (results, bayesreg.summarize(tmp_path / f"draws.{suffix}")):
        means = stack.tables["PostSummaries"].xs("Intercept", level="Parameter")["Mean"]
        assert sorted(means.round()) == [0, 10, 20] and means.index.is_unique
    assert isinstance(ids[0], bytes) or results[2**53 + 1 if ids[0] < 2**63 else 2**63 + 1].prob("Intercept < 5") > 0.99
