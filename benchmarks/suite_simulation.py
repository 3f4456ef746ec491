"""Simulated two-arm trials of 200 patients, through `simulate` with every default.

The goal is 10,000 trials in 60 s on two cores, each with an ESS of at least 2,000. To keep the suite short it times
fewer; set TRIALS=10000 in the environment for the whole run.
"""

import functools
import os
import time
import warnings

import numpy as np
import pandas as pd

import bayesreg

from .measure import Timed

TRIALS, CHECKED = int(os.environ.get("TRIALS", 2000)), 300
ARM = np.repeat([0, 1], 100)


def binary(rng):
    return pd.DataFrame({"arm": ARM, "y": rng.random(200) < 0.3 + 0.15 * ARM})


def survival(rng):
    event, censoring = rng.exponential(1 + 0.5 * ARM), rng.uniform(0, 4, 200)
    return pd.DataFrame({"arm": ARM, "time": np.minimum(event, censoring), "event": event < censoring})


def trials(formula, generate, family):
    """The ESS comes from replaying the first trials, outside the timing."""
    run = functools.partial(
        bayesreg.simulate, formula, generate, prob={"p": "arm > 0"}, seed=1, family=family, bayes={"progress": False}
    )
    with warnings.catch_warnings(action="ignore", category=bayesreg.ModelWarning):
        ess = run(min(CHECKED, TRIALS), keep=lambda result: {"ESS": Timed(result.chains, 0).ess})["ESS"]
        start = time.perf_counter()
        table = run(TRIALS)
        seconds = time.perf_counter() - start
    return {
        "Trials": f"{TRIALS:,}",
        "Seconds": f"{seconds:.1f}",
        "Seconds per 10,000": f"{seconds * 10_000 / TRIALS:.0f}",
        "Target": "60" + " (missed)" * bool(seconds * 10_000 / TRIALS > 60 or ess.min() < 2000),
        f"Least ESS of the first {len(ess)}": f"{ess.min():,.0f}",
        "Failed": str(table["Error"].count()),
    }


WORKLOADS = {
    "logistic": functools.partial(trials, "y ~ arm", binary, "binomial"),
    "cox": functools.partial(trials, "Surv(time, event) ~ arm", survival, "cox"),
}
