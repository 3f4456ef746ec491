"""The tables about a fit itself: what was run, from where, and how well it fits."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inference.analysis import Posterior
from bayesreg.model.base import Model
from bayesreg.model.design_tables import value_table
from bayesreg.model.regression import Regression


def model_information(model: Model, posterior: Posterior | None) -> pd.DataFrame:
    rows: dict[str, Any] = {"Data Set": model.design.spec.source} if isinstance(model, Regression) else {}
    if posterior:
        options, run = posterior.options, posterior.run
        rows |= {"Burn-In Size": options.nbi, "MC Sample Size": run.iterations, "Thinning": options.thin}
        rows |= {"Chains": options.nchain} if options.nchain > 1 else {}
        rows |= {"Sampling Algorithm": run.algorithm} | ({"Chosen Because": run.reason} if run.reason else {})
        rows |= {} if run.independent else {"Acceptance Rate": run.acceptance}
        rows |= {"Divergences": run.divergences} if run.sampler == "hmc" else {}
        rows["Seed"] = options.seed
    return value_table(rows | model.information(), "Model Information")


def initial_values(posterior: Posterior) -> pd.DataFrame:
    starts = pd.DataFrame(posterior.model.publish(posterior.run.initial)).T.rename_axis("Parameter")
    starts.columns = pd.Index([f"Chain {k + 1}" for k in range(starts.shape[1])])
    starts.attrs["title"] = "Initial Values of the Chain" + "s" * (starts.shape[1] > 1)
    return starts


def deviance_statistics(posterior: Posterior, tail_indices: Mapping[str, float]) -> pd.DataFrame:
    """DIC, from the deviance at the posterior means."""
    model, run = posterior.model, posterior.run
    no_mean = min(tail_indices.values(), default=math.inf) <= 1
    mean_deviance = -2 * float(run.draws.loglike.mean())
    effective = math.nan if no_mean else mean_deviance + 2 * model.loglike(model.posterior_mean(run.x))
    table = value_table({"DIC": mean_deviance + effective, "pD": effective}, "Fit Statistics")
    note = "DIC is undefined, because a posterior mean is infinite." if no_mean else model.dic_note
    table.attrs["note"] = f"pD is the effective number of parameters. {note}".strip()
    return table


def likelihood_statistics(model: Model) -> pd.DataFrame:
    loglike, count = model.ml.loglike, len(model.parameters)
    return value_table({"Log Likelihood": loglike, "AIC": np.float64(2 * count - 2 * loglike)}, "Fit Statistics")
