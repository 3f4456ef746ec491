"""Everything before sampling: the design and the model's set-up, small and large."""

import numpy as np
import pandas as pd

from bayesreg import families
from bayesreg.design import gather
from bayesreg.errors import Notes
from bayesreg.inference.analysis import Request

from .measure import in_new_process, warm

_LARGE = """
import time
from bayesreg import fit
from benchmarks.suite_design import {make}
bayes = dict(seed=1, nbi=100, nmc=1000, progress=False)
fit("y ~ .", {make}(5000), family="{family}", bayes=bayes)
data = {make}(1_000_000)
start = time.perf_counter()
str(fit("y ~ .", data, family="{family}", bayes={bayes}))
print(time.perf_counter() - start)
"""


def continuous(rows, columns=20):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({f"x{j}": rng.normal(size=rows) for j in range(columns)}, copy=False)
    return data.assign(y=rng.random(rows) < 1 / (1 + np.exp(-data.x0)))


def repeating_factors(rows):
    """Twenty text columns of three levels, in 500 combinations."""
    rng = np.random.default_rng(1)
    patterns = pd.DataFrame({f"g{j}": rng.choice(["low", "middle", "high"], 500) for j in range(20)})
    return patterns.take(rng.integers(500, size=rows)).assign(y=rng.random(rows) < 0.3)


def small(formula):
    data = continuous(200, 3).assign(g=np.resize(["a", "b", "c"], 200))

    def set_up():
        return Request(gather(formula, data, {}), families.find("binomial")).model(Notes())

    return {"Seconds": f"{warm(set_up, 200)[1]:.2g}", "Peak GB": ""}


def large(make, family, bayes):
    seconds, _, memory = in_new_process(_LARGE.format(make=make.__name__, family=family, bayes=bayes))
    return {"Seconds": f"{float(seconds):.2g}", "Peak GB": f"{memory:.2f}"}


WORKLOADS = {
    "set-up, 200 x 3 numbers": lambda: small("y ~ x0 + x1 + x2"),
    "set-up, 200 rows with a text factor": lambda: small("y ~ x0 + x1 + g"),
    "linear fit and report, 1,000,000 x 20": lambda: large(continuous, "normal", "dict(seed=1)"),
    "logistic ML report, 1,000,000 x 20": lambda: large(continuous, "binomial", None),
    "logistic fit and report, 1,000,000 rows of 20 factors": lambda: large(
        repeating_factors, "binomial", "dict(seed=1)"
    ),
}
