"""`by=` and `simulate`, on threads, processes and a Dask cluster."""

import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesreg import ModelError, ModelWarning, fit, simulate
from bayesreg.datasets import load
from bayesreg.runtime import workers

ARM = np.repeat([0, 1], 20)
BETTER, BAYES = {"better": "arm > 0"}, dict(seed=1, nmc=2000)
SLEEP = load("sleepstudy").query("Subject < 333")


def trials(replicates=12, generate=None, formula="y ~ arm", **options):
    generate = generate or (lambda rng: {"arm": np.repeat([0, 1], 20), "y": rng.normal(size=40)})
    return simulate(formula, generate, replicates, **{"prob": BETTER, "seed": 1} | options)


def births(**options):
    return fit("low ~ np.log(lwt)", load("birthwt"), family="binomial", by="smoke", bayes=BAYES, **options)


def test_each_group_is_the_fit_of_its_rows():
    results = fit("Reaction ~ .", SLEEP, by="Subject", bayes=BAYES)
    assert list(results) == [308, 309, 310, 330, 331, 332] and results.converged
    seeds = results.tables["ModelInfo"].xs("Seed", level=1)["Value"]
    alone = fit("Reaction ~ Days", SLEEP.query("Subject == 310"), bayes=BAYES | {"seed": seeds[310]})
    pd.testing.assert_frame_equal(results[310].outpost, alone.outpost)
    pd.testing.assert_frame_equal(results.tables["PostSummaries"].loc[310], alone.tables["PostSummaries"])
    assert seeds.is_unique and results.prob("Days > 5").loc[310, "Prob"] == alone.prob("Days > 5")
    fewer = fit("Reaction ~ Days", SLEEP.query("Subject >= 310"), by="Subject", bayes=BAYES)
    pd.testing.assert_frame_equal(fewer[310].outpost, alone.outpost)
    assert "6 of 6 groups" in str(results) and "<table>" in results._repr_html_()


def test_several_columns_and_one_file_of_draws(tmp_path):
    path = tmp_path / "draws.csv"
    results = fit("bwt ~ lwt", load("birthwt"), by=["race", "smoke"], bayes=BAYES | {"outpost": path})
    draws = pd.read_csv(path)
    assert list(draws)[:3] == ["race", "smoke", "Iteration"] and len(draws) == 6 * 2000
    np.testing.assert_allclose(draws.query("race == 'other' and smoke == 1")["lwt"], results["other", 1].outpost["lwt"])
    assert results.tables["PostSummaries"].index.names == ["race", "smoke", "Parameter"]


def test_a_group_that_fails_is_reported_and_the_rest_are_kept():
    data = SLEEP.assign(Reaction=SLEEP["Reaction"].mask(SLEEP["Subject"] == 309))
    with pytest.warns(ModelWarning, match="could not be fitted: 309"):
        results = fit("Reaction ~ Days", data, by="Subject", bayes=BAYES)
    assert len(results) == 5 and 309 not in results and not results.converged and "5 of 6" in str(results)
    assert "No row" in results.errors[309] == results.tables["Errors"].loc[309, "Error"]
    with pytest.raises(ModelError, match="No row"):
        results[309]
    with pytest.raises(ModelError, match="No group could be fitted"):
        fit("Reaction ~ Days", SLEEP, by="Subject", family="binomial")


def test_rows_without_a_group_and_differing_references_are_noted():
    data = load("birthwt").query("race != 'black' or smoke == 1").astype({"smoke": float})
    data.iloc[:3, data.columns.get_loc("smoke")] = np.nan
    with pytest.warns(ModelWarning):
        results = fit("bwt ~ race", data, by="smoke")
    assert "3 rows are in no group" in results.notes[0] and "reference level of race" in results.notes[1]


@pytest.mark.parametrize(
    "arguments, words",
    [
        (dict(by="subject"), "'Subject'"),
        (dict(by=[]), "name of a column"),
        (dict(by=SLEEP["Days"]), "name of a column"),
        (dict(by="Subject", executor=2), "executor="),
        (dict(executor=2), "by="),
        (dict(by="site"), "case or spaces"),
    ],
)
def test_bad_groups(arguments, words):
    with pytest.raises(ModelError, match=words):
        fit("Reaction ~ Days", SLEEP.assign(site=["a", "A "] * 30), **arguments)


def test_probabilities_are_the_exact_posteriors_and_uniform_under_the_null():
    def exact(result):
        data = result.request.spec.data
        return {"exact": stats.ttest_ind(data["y"][20:], data["y"][:20], alternative="less").pvalue}

    table = trials(150, keep=exact)
    assert list(table) == ["better", "exact", "Notes", "Error"] and table["Error"].isna().all()
    assert (table["better"] - table["exact"]).abs().max() < 4.5 * 0.5 / np.sqrt(5000)
    assert stats.kstest(table["better"], "uniform").pvalue > 0.001


def test_replay_and_seeds():
    table = trials()
    pd.testing.assert_frame_equal(trials([7, 2]), table.loc[[7, 2]])
    pd.testing.assert_frame_equal(trials(seed=None, bayes={"seed": 1}), table)
    drawn = trials(seed=None)
    pd.testing.assert_frame_equal(trials(seed=drawn.attrs["seed"]), drawn)
    assert not drawn.equals(table)


def test_looks_keep_their_order_and_fail_alone():
    def generate(rng):
        data = pd.DataFrame({"arm": [0, 1] * 20, "y": rng.normal(size=40)})
        if rng.random() < 0.3:
            raise KeyError("mine")
        return {"none": data[:0], "half": data[:20], "all": data}

    with pytest.warns(ModelWarning, match="fits failed"):
        table = trials(12, generate, keep=lambda result: {"n": result.model.size})
    broken = table.index.get_level_values("Look").isna()
    assert broken.any() and (table["Error"][broken] == "KeyError: 'mine'").all()
    assert table.index.unique("Replicate").tolist() == list(range(12))
    sizes = table["n"][~broken].unstack()
    assert list(sizes) == ["none", "half", "all"] and sizes["none"].isna().all() and (sizes["half"] == 20).all()


def test_notes_are_kept_and_warned_of_once():
    with pytest.warns(ModelWarning, match="4 of 4 fits have notes") as caught:
        table = trials(4, bayes=dict(nmc=50, sampling="im"))
    assert len(caught) == 1 and table["Notes"].str.contains("NOT CONVERGED").all()


def test_short_chains_go_on_unless_nmc_is_given():
    def keep(result):
        return {"draws": len(result.outpost), "ess": result.tables["Convergence"]["BulkESS"].min()}

    thinned = dict(sampling="im", thin=4)
    table = trials(2, keep=keep, bayes=thinned)
    assert (table["ess"] >= 2000).all() and table["draws"].isin([2500, 3750]).all()
    assert (trials(2, keep=keep, bayes=thinned | {"nmc": 5000})["draws"] == 1250).all()


def test_maximum_likelihood_alone_and_the_callers_functions():
    def doubled(x):
        return 2 * x

    def keep(result):
        return {"slope": result.tables["ParameterEstimates"]["Estimate"].iloc[1]}

    def generate(rng):
        return {"arm": ARM, "y": 6 * ARM + rng.normal(size=40) / 1000}

    table = simulate("y ~ doubled(arm)", generate, 3, keep=keep, bayes=None)
    np.testing.assert_allclose(table["slope"], 3, atol=0.01)


@pytest.mark.parametrize(
    "arguments, words",
    [
        (dict(replicates=0), "at least 1"),
        (dict(replicates=[1, 1]), "twice"),
        (dict(prob="arm > 0"), "dict"),
        (dict(prob=None), "nothing to record"),
        (dict(prob={"Error": "arm > 0"}), "Error"),
        (dict(prob={"p": "arm >"}), "Cannot read"),
        (dict(famly="normal"), "'family'"),
        (dict(by="arm"), "Unknown"),
        (dict(bayes={"SEED": 2}), "once"),
        (dict(bayes=None), "posterior"),
        (dict(bayes={"outpost": "draws.csv"}), "outpost"),
        (dict(formula="y"), "form"),
        (dict(generate=SLEEP.to_dict()), "function"),
    ],
)
def test_bad_simulations_are_refused_before_any_fit(arguments, words):
    with pytest.raises(ModelError, match=words):
        trials(**arguments)


def test_an_interrupt_stops_the_work():
    calls = []

    def generate(rng):
        calls.append(1)
        if len(calls) == 1:
            raise KeyboardInterrupt
        return {"arm": ARM, "y": rng.normal(size=40)}

    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        trials(100_000, generate, executor=pool)
    assert len(calls) < 1000


@pytest.mark.parametrize("gain, expected", [(lambda n: n, 12), (lambda n: min(n, 4), 4), (lambda n: 1 / n, 1)])
def test_threads_are_added_while_they_help(gain, expected, monkeypatch):
    monkeypatch.setenv("BAYESREG_THREADS", "12")
    assert workers._best_threads(lambda count, threads: 0.005 / gain(threads)) == expected


@pytest.mark.parametrize("count", [299, 300, 2501])
def test_every_task_runs_once_and_in_order(count, monkeypatch):
    monkeypatch.setenv("BAYESREG_THREADS", "8")
    assert workers.run_all(str, range(count), None, False) == list(map(str, range(count)))


def assert_same_as_threads(executor):
    pd.testing.assert_frame_equal(trials(executor=executor), trials(), check_exact=True)
    there, here = births(executor=executor), births()
    assert str(there[1]) == str(here[1])
    pd.testing.assert_frame_equal(there[0].extend(100).outpost, here[0].extend(100).outpost, check_exact=True)


def test_results_do_not_depend_on_threads():
    with ThreadPoolExecutor(3) as pool:
        assert_same_as_threads(pool)


def test_a_process_pool_and_its_death():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same_as_threads(pool)
        lock = threading.Lock()
        with pytest.raises(ModelError, match="another process"):
            trials(keep=lambda result: {"locked": lock.locked()}, executor=pool)
        expected = trials()
        fatal = expected["better"][5]
        with pytest.warns(ModelWarning, match="7 of 12 fits failed"):
            table = trials(keep=lambda result: os._exit(1) if result.prob("arm > 0") == fatal else {}, executor=pool)
    assert table["better"][:5].equals(expected["better"][:5]) and table["Error"][5:].str.contains("worker").all()


def test_a_dask_cluster_survives_the_death_of_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    expected, died = trials(), tmp_path / "died"
    fatal = expected["better"][5]

    def die_once(result):
        if result.prob("arm > 0") == fatal and not died.exists():
            died.touch()
            os._exit(1)
        return {}

    local = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", local_directory=tmp_path, silence_logs=50)
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        pd.testing.assert_frame_equal(trials(keep=die_once, executor=client), expected, check_exact=True)
        assert died.exists()
        groups = [fit("Reaction ~ Days", SLEEP, by="Subject", bayes=BAYES, executor=e) for e in (client, None)]
        pd.testing.assert_frame_equal(groups[0].outpost, groups[1].outpost, check_exact=True)
