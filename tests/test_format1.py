"""Fits saved by release 0.1.0 open whole. `predictions.json` has what that release predicted from each."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesreg

FOLDER = Path(__file__).with_name("format1")
PREDICTIONS = json.loads((FOLDER / "predictions.json").read_text(encoding="utf-8"))
ROWS = pd.read_parquet(FOLDER / "rows.parquet")

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")


@pytest.mark.parametrize("name", PREDICTIONS)
def test_it_predicts_as_it_did_and_can_be_saved_again(name, tmp_path):
    first = bayesreg.load(FOLDER / f"{name}.bayesreg")
    first.save(tmp_path / "again.bayesreg")
    second = bayesreg.load(tmp_path / "again.bayesreg")
    assert str(second) == str(first)
    new = {"fitted": None, "new": ROWS[:3] if name in ("choice", "mixed_logit") else ROWS[1:]}
    for result in (first, second):
        for rows, (kind, expected) in PREDICTIONS[name].items():
            np.testing.assert_allclose(result.predict(new[rows], kind, draws=True).mean()[:3], expected, 1e-7, 1e-9)


@pytest.mark.parametrize("name", [name for name in PREDICTIONS if PREDICTIONS[name]])
def test_its_chains_go_on_under_the_same_prior(name):
    result = bayesreg.load(FOLDER / f"{name}.bayesreg")
    longer = result.extend(5)
    assert list(longer.outpost) == list(result.outpost)
    for table in {"CoeffPrior", "ParmPrior"} & set(result.tables):
        pd.testing.assert_frame_equal(longer.tables[table], result.tables[table])


@pytest.mark.parametrize("name", ["scale_with_freq", "odd_names", "byte_levels", "blank_flag", "close_times"])
def test_a_fit_that_was_silently_wrong_says_so(name):
    with pytest.warns(bayesreg.ModelWarning, match="should be fitted again"):
        result = bayesreg.load(FOLDER / f"{name}.bayesreg")
    assert "should be fitted again" in " ".join(result.notes)


@pytest.mark.parametrize("name", ["normal", "cubic_spline", "long_ids", "dropped_rows", "transforms", "cox"])
def test_a_fit_that_was_right_has_no_such_note(name):
    assert "fitted again" not in " ".join(bayesreg.load(FOLDER / f"{name}.bayesreg").notes)
