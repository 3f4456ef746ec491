"""Guards that span several parts of the package."""

import numpy as np
import pandas as pd
import pytest
from formulaic.utils.stateful_transforms import stateful_transform

import bayesreg
from bayesreg import ModelError, ModelWarning, fit
from bayesreg.model.random import mixing

RANDOM = np.random.default_rng(1)
DATA = pd.DataFrame({"x": RANDOM.normal(size=60), "g": np.arange(60) % 12})
DATA["y"] = DATA["x"] + RANDOM.normal(size=12)[DATA["g"]] + RANDOM.normal(size=60)


def test_the_verdict_gives_the_worst_measures_of_the_random_effects_too(monkeypatch):
    slow = pd.DataFrame({"Rhat": 1.009, "BulkESS": 500.0, "TailESS": 432.0}, ["g"])
    monkeypatch.setattr(mixing, "table", lambda factors, chains: slow)
    result = fit("y ~ x + (1 | g)", DATA, bayes=dict(seed=1))
    expected = "Converged: R-hat is at most 1.009, and the bulk and tail ESS at least 432."
    assert result.verdict == bayesreg.summarize(result).verdict == expected


def test_a_failed_verdict_is_noted_once_through_saving_and_deriving(tmp_path):
    with pytest.warns(ModelWarning, match="NOT CONVERGED"):
        bayesreg.summarize(pd.DataFrame({"a": np.arange(100.0)})).save(tmp_path / "fit")
        derived = bayesreg.load(tmp_path / "fit").derive(b="2 * a")
        assert not derived.converged
    assert "a, b" in derived.verdict
    assert derived.notes == [derived.verdict]


@pytest.mark.parametrize("name", ["fit.html", "fit.xlsx", "fit.csv", "fit.ind"])
def test_only_save_replaces_a_saved_result(tmp_path, name):
    path = tmp_path / name
    fit("y ~ x", DATA, bayes=dict(seed=1, nmc=500)).save(path)
    before, loaded = path.read_bytes(), bayesreg.load(path)
    write = {
        ".html": lambda: loaded.to_html(path),
        ".xlsx": lambda: loaded.to_excel(path),
        ".csv": lambda: fit("y ~ x", DATA, bayes=dict(seed=1, outpost=path)),
        ".ind": lambda: loaded.to_coda(tmp_path / "fit"),
    }
    with pytest.raises(ModelError, match="is a saved result"):
        write[path.suffix]()
    assert path.read_bytes() == before
    loaded.derive(twice="2 * x").save(path)
    assert "twice" in bayesreg.load(path).outpost


def test_by_refuses_ids_that_floats_have_merged():
    with pytest.raises(ModelError, match="id holds IDs above"):
        fit("y ~ x", DATA.assign(id=(DATA["g"] + 2**53).astype(float)), by="id")


@pytest.mark.parametrize("apply", [np.subtract, np.minimum, np.greater])
def test_a_stateful_transform_of_the_users_is_refused_on_new_rows(apply):
    @stateful_transform
    def own(values, _state=None):
        return apply(values, _state.setdefault("learnt", np.quantile(values, 0.9)))

    result = fit("y ~ own(x)", DATA, bayes=dict(seed=1, nmc=500))
    assert len(result.predict()) == len(DATA)
    with pytest.raises(ModelError, match=r"own\(x\) depends on the other rows"):
        result.predict(DATA.head(5))
