"""Large data files, saving and loading, reports, and the command's start."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayesreg

from .measure import warm


def table(rows):
    """Eight columns of numbers, one of counts and one of text."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(rows, 8)).round(6), columns=["y", *(f"x{k}" for k in range(7))])
    return data.assign(n=rng.poisson(3, rows), site=rng.choice([f"site {k}" for k in range(12)], rows))


def row(call, folder, peer=None, repeats=2):
    seconds = warm(call, repeats)[1]
    size = sum(path.stat().st_size for path in Path(folder).iterdir())
    return {
        "Seconds": f"{seconds:.3g}",
        "pandas, seconds": f"{warm(peer, 1)[1]:.3g}" if peer else "",
        "File, MB": f"{size / 1e6:.1f}" if size else "",
    }


def reading(name, rows, **options):
    with tempfile.TemporaryDirectory() as folder:
        path, excel = Path(folder, name), name.endswith(".xlsx")
        (table(rows).to_excel if excel else table(rows).to_csv)(path, index=False, **options)
        peer = functools.partial(pd.read_excel if excel else pd.read_csv, path, **options)
        return row(lambda: bayesreg.read_data(path), folder, peer)


def fitted(rows, **bayes):
    return bayesreg.fit("y ~ x0 + x1 + x2 + x3 + x4 + x5 + x6 + n + site", table(rows), bayes=dict(seed=1, **bayes))


def writing(method, name, rows, **bayes):
    result = fitted(rows, **bayes)
    with tempfile.TemporaryDirectory() as folder:
        return row(lambda: getattr(result, method)(Path(folder, name)), folder)


def loading(use):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fit.bayesreg")
        fitted(1_000_000).save(path)
        return row(lambda: use(bayesreg.load(path)), folder)


def coda_in():
    with tempfile.TemporaryDirectory() as folder:
        paths = fitted(1000, nmc=100_000).to_coda(Path(folder, "draws"))
        return row(lambda: bayesreg.read_coda(*paths), folder)


def command(*words):
    with tempfile.TemporaryDirectory() as folder:
        call = [sys.executable, "-m", "bayesreg", *words]
        return row(lambda: subprocess.run(call, check=True, capture_output=True), folder)


SURGERY = str(Path(__file__).parents[1] / "data" / "simulated_surgery.csv")
WORKLOADS = {
    "read CSV, 1,000,000 x 10": lambda: reading("data.csv", 1_000_000),
    "read CSV with decimal commas, 200,000 x 10": lambda: reading("data.csv", 200_000, sep=";", decimal=","),
    "read Excel, 20,000 x 10": lambda: reading("data.xlsx", 20_000),
    "save, 1,000,000 rows": lambda: writing("save", "fit.bayesreg", 1_000_000),
    "load and print, 1,000,000 rows": lambda: loading(str),
    "load and predict, 1,000,000 rows": lambda: loading(lambda result: result.predict(table(10))),
    "HTML report, 21 parameters": lambda: writing("to_html", "report.html", 1000),
    "Excel report, 21 parameters": lambda: writing("to_excel", "report.xlsx", 1000),
    "write CODA, 21 x 100,000 draws": lambda: writing("to_coda", "draws", 1000, nmc=100_000),
    "read CODA, 21 x 100,000 draws": coda_in,
    "command: --help": lambda: command("--help"),
    "command: fit, 54 rows": lambda: command("fit", "y ~ logx1", SURGERY, "--seed", "1234"),
}
