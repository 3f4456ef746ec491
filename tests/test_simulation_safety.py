"""`simulate` repeats no data, keeps to one analysis, and loses no finished replicate."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from bayesreg import ModelError, ModelWarning, priors, simulate

ARM = np.repeat([0, 1], 10)
SETTINGS = dict(prob={"better": "arm > 0"}, seed=1)


def normal(rng):
    return {"arm": ARM, "y": rng.normal(size=20)}


def rare_events(rng):
    return {"arm": ARM, "y": rng.random(20) < 0.15}


def priors_of(result):
    return {
        "prior": str([result.tables[name].to_dict() for name in ("CoeffPrior", "ParmPrior") if name in result.tables])
    }


OWN = np.random.default_rng(0)


@pytest.mark.parametrize(
    "generate",
    [
        lambda rng: normal(OWN),
        lambda rng: normal(np.random.default_rng()),
        lambda rng: normal(np.random.default_rng(5)),
        lambda rng: {"arm": rng.permutation(ARM), "y": OWN.normal(size=20)},
        lambda rng: {"first": normal(rng), "last": normal(OWN)},
    ],
)
def test_randomness_from_elsewhere_is_refused(generate):
    with pytest.raises(ModelError, match="rng"):
        simulate("y ~ arm", generate, 5, **SETTINGS)


def test_a_design_that_separates_gets_one_prior_that_suits_every_replicate():
    def separated(result):
        return priors_of(result) | {"infinite": bool(result.model.ml.infinite)}

    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        runs = simulate("y ~ arm", rare_events, 20, family="binomial", keep=separated, **SETTINGS)
    assert runs["prior"].nunique() == 1 and "Jeffreys" in runs["prior"].iloc[0]
    assert runs["Error"].isna().all() and 0 < runs["infinite"].sum() < 20
    stated = simulate(
        "y ~ arm", rare_events, 20, family="binomial", bayes={"coeffprior": priors.Normal(sd=2)}, **SETTINGS
    )
    assert stated["Error"].isna().all()


@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
def test_a_default_that_follows_the_units_is_taken_once():
    def counts(rng):
        return {"arm": ARM, "y": rng.poisson(6, 20) * (rng.random(20) < 0.7)}

    runs = simulate("y ~ arm", counts, 4, family="zip", keep=priors_of, bayes={"nmc": 50}, **SETTINGS)
    assert runs["prior"].nunique() == 1 and runs["Error"].isna().all()
    replayed = simulate("y ~ arm", counts, [3], family="zip", keep=priors_of, bayes={"nmc": 50}, **SETTINGS)
    pd.testing.assert_frame_equal(replayed, runs.loc[[3]])


def test_an_interrupted_run_keeps_its_rows_and_resumes(tmp_path):
    fits, path = [], tmp_path / "runs.jsonl"

    def keep(result):
        fits.append(1)
        if len(fits) == 6:
            raise KeyboardInterrupt
        return {"rows": np.int64(result.model.size)}

    def looks(rng):
        data = pd.DataFrame(normal(rng))
        return {("look", 1): data[::2], ("look", 2): data}

    with ThreadPoolExecutor(1) as pool, pytest.warns(ModelWarning, match="Interrupted"):
        part = simulate("y ~ arm", looks, 30, keep=keep, executor=pool, checkpoint=path, **SETTINGS)
    path.write_bytes(path.read_bytes() + b'[29, [[["look", 1], [["bet')
    before = len(fits)
    resumed = simulate("y ~ arm", looks, 30, keep=keep, checkpoint=path, prob=SETTINGS["prob"])
    assert 4 <= len(part) < 60 and len(fits) - before == 60 - len(part)
    pd.testing.assert_frame_equal(resumed, simulate("y ~ arm", looks, 30, keep=keep, **SETTINGS), check_exact=True)
    pd.testing.assert_frame_equal(resumed.loc[part.index], part, check_exact=True)


def test_a_checkpoint_of_anything_else_is_refused_and_left_alone(tmp_path):
    simulate("y ~ arm", normal, 2, checkpoint=tmp_path / "runs", **SETTINGS)
    (tmp_path / "data.csv").write_text("y,arm\n1,0\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for generate, changes in [
        (normal, {"seed": 2}),
        (normal, {"bayes": {"coeffprior": priors.Normal(sd=1)}}),
        (lambda rng: {"arm": ARM, "y": rng.normal(size=20) + ARM}, {}),
        (normal, {"checkpoint": tmp_path / "data.csv"}),
    ]:
        with pytest.raises(ModelError, match=r"another seed|not a checkpoint"):
            simulate("y ~ arm", generate, 2, **SETTINGS | {"checkpoint": tmp_path / "runs"} | changes)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize("replicates", [10**10, range(10**30)])
def test_too_many_replicates(replicates):
    with pytest.raises(ModelError, match="at most 10,000,000"):
        simulate("y ~ arm", normal, replicates, **SETTINGS)


def test_a_function_with_an_unused_lazy_import_can_be_sent():
    script = """
lazy import statistics
lazy from math import sqrt
import pickle
from bayesreg.runtime.pickling import dumps
print(pickle.loads(dumps(lambda: sqrt(statistics.mean([8, 10]))))())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "3.0"


def test_a_design_with_heavy_ties_gets_efrons_method_throughout():
    arm = np.repeat([0, 1], 100)

    def whole_periods(rng):
        return {"arm": arm, "t": np.ceil(rng.exponential(2.5 / np.exp(0.5 * arm))), "e": np.ones(200)}

    def ties(result):
        return {"ties": result.model.likelihood.ties}

    for seed in range(3):
        runs = simulate("Surv(t, e) ~ arm", whole_periods, 3, family="cox", keep=ties, seed=seed)
        assert set(runs["ties"]) == {"efron"}
