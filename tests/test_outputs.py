"""No output harms an input, loses a fit, goes stale or runs in a spreadsheet."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesreg
from bayesreg import ModelError, ModelWarning, fit, read_data

DATA = pd.DataFrame({"y": np.random.default_rng(0).normal(size=24), "x": np.arange(24.0), "g": ["a", "b"] * 12})
QUICK = dict(seed=1, nmc=1000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)


@pytest.mark.parametrize("name", ["data.csv", "folder/../data.csv", "soft.csv", "hard.csv"])
def test_no_output_replaces_the_data(name):
    before = Path("data.csv").read_bytes()
    os.mkdir("folder")
    os.symlink("data.csv", "soft.csv")
    os.link("data.csv", "hard.csv")
    for data in ("data.csv", read_data("soft.csv").query("x > 1").assign(z=1)):
        for by in (None, "g"):
            with pytest.raises(ModelError, match="it is the input"):
                fit("y ~ x", data, by=by, bayes=QUICK | {"outpost": name})
        result = fit("y ~ x", data, bayes=QUICK)
        kin = [result, result.derive(z="x").extend(10), bayesreg.summarize(result), fit("y ~ x", data, by="g")["a"]]
        for each in kin:
            with pytest.raises(ModelError, match="it is the input"):
                each.save(name)
    assert Path("data.csv").read_bytes() == before


def test_workbooks_draws_and_coda_files_are_inputs_too():
    DATA.to_excel("data.xlsx", index=False)
    result = fit("y ~ x", "data.xlsx", bayes=QUICK | {"outpost": "draws.parquet"})
    coda = bayesreg.summarize(bayesreg.read_coda(*result.to_coda("run")))
    for write in (
        lambda: result.to_excel("data.xlsx"),
        lambda: bayesreg.summarize("draws.parquet").save("draws.parquet"),
        lambda: coda.to_coda("run"),
    ):
        with pytest.raises(ModelError, match="it is the input"):
            write()
    result.save("fit.bayesreg")
    assert os.fsencode(Path.cwd()) not in Path("fit.bayesreg").read_bytes()


@pytest.mark.parametrize("by", [None, "g"])
def test_a_full_disk_does_not_cost_the_fit(by, monkeypatch):
    def full(*paths):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "replace", full)
    with pytest.warns(ModelWarning, match="Cannot write draws.csv: No space"):
        result = fit("y ~ x", DATA, by=by, bayes=QUICK | {"outpost": "draws.csv"})
    assert result.outpost.equals(fit("y ~ x", DATA, by=by, bayes=QUICK).outpost) and os.listdir() == ["data.csv"]


def test_extend_rewrites_its_own_file_and_no_other(monkeypatch):
    first = fit("y ~ x", DATA, bayes=QUICK | {"outpost": "draws.parquet"})
    path = Path("draws.parquet").absolute()
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    for more in (10, 20):
        longer = first.extend(more)
        pd.testing.assert_frame_equal(pd.read_parquet(path), longer.outpost)
    other = fit("y ~ 1", DATA, bayes=QUICK | {"outpost": path})
    with pytest.warns(ModelWarning, match="something else has changed it"):
        first.extend(30)
    pd.testing.assert_frame_equal(pd.read_parquet(path), other.outpost)


def test_coda_deletes_its_own_stale_chains_and_nothing_else():
    def export(stem, nchain):
        fit("y ~ x", DATA, bayes=QUICK | {"nchain": nchain}).to_coda(stem)

    export("run", 3)
    Path("run4.out").write_text("A log of something else")
    export("run", 1)
    assert sorted(map(str, Path().glob("run*"))) == ["run.ind", "run1.out", "run4.out"]
    export("a", 10)
    shutil.copy("a.ind", "a1.ind")
    shutil.copy("a1.out", "a11.out")
    with pytest.raises(ModelError, match="a chain of a1"):
        export("a", 11)
    export("a", 1)
    assert sorted(map(str, Path().glob("a*"))) == ["a.ind", "a1.ind", "a1.out", "a11.out"]


def test_text_that_a_spreadsheet_would_run_stays_text_and_reads_back():
    levels = ["=1+1", "+a", "-b", "@c", "\td", "'=e"]
    data = DATA.assign(g=pd.Categorical(levels * 4)).rename(columns={"x": "-x", "g": "=g"})
    results = fit("y ~ `-x`", data, by="=g", bayes=QUICK | {"outpost": "draws.csv"})
    cells = pd.read_csv("draws.csv")
    assert all(text.startswith("'") for text in [cells.columns[0], cells.columns[4], *cells.iloc[:, 0].unique()])
    pd.testing.assert_frame_equal(read_data("draws.csv"), results.outpost, check_dtype=False)


def test_a_new_file_has_ordinary_permissions_and_an_old_one_keeps_its_own():
    result = fit("y ~ x", DATA)
    result.save("fit.bayesreg")
    assert os.stat("fit.bayesreg").st_mode == os.stat("data.csv").st_mode
    os.chmod("fit.bayesreg", 0o600)
    mode = os.stat("fit.bayesreg").st_mode
    result.save("fit.bayesreg")
    assert os.stat("fit.bayesreg").st_mode == mode
