"""`compare`: DIC, LOO and Bayes factors of models for the same observations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.errors import ModelError, listing, warn
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.compare import evidence, prior_doubts
from bayesreg.inference.compare.comparable import require_comparable
from bayesreg.inference.compare.cross_validation import error_of_sum
from bayesreg.inference.observations import has_pointwise_terms, response_jacobian
from bayesreg.model.regression import Regression
from bayesreg.report.findings import Findings
from bayesreg.results.result import Result


def compare(results: Mapping[Any, Result]) -> pd.DataFrame:
    """A row for each named fit, best first: by `elpd` where there is LOO, and otherwise by DIC.

    `elpd_diff` is the distance from the first row, with its standard error. Where every prior is proper, and you
    stated those that the models do not share, there is also `BayesFactor`, against the model with the highest marginal
    likelihood, and `Probability`, from equal odds.
    """
    if not isinstance(results, Mapping) or len(results) < 2 or not all(isinstance(r, Result) for r in results.values()):
        raise ModelError(
            "compare takes a dict of two or more fits, such as {'small': first, 'large': second}. "
            "One that was saved with data=False cannot be compared."
        )
    for name, result in results.items():
        if result._posterior is None:
            raise ModelError(f"The fit {name!r} has no posterior. Fit it with bayes=True.")
    notes = [require_comparable({name: result.model for name, result in results.items()})]
    fits = list(results.values())
    names = pd.Index(list(results), name="Model", tupleize_cols=False)
    table = pd.DataFrame([_deviance(result, notes) for result in fits], names)
    if all(isinstance(result.model, Regression) and has_pointwise_terms(result.model) for result in fits):
        table = table.assign(**_cross_validation(results, notes))
    table = table.assign(**_bayes_factors({name: result.posterior for name, result in results.items()}, notes))
    if any(grouped := [isinstance(r.model, Regression) and bool(r.model.design.groups) for r in fits]):
        table.insert(2, "DICType", np.where(grouped, "conditional", "marginal"))
        notes.append(
            f"The DIC of {listing(names[grouped])} is conditional on the random effects. Like LOO, it judges "
            "predictions for new rows of the same groups, not for new groups."
        )
    if unsettled := [name for name, result in results.items() if not result.converged]:
        notes.append(f"NOT CONVERGED: {listing(unsettled)}.")
    ranked = table.sort_values("elpd" if "elpd" in table else "DIC", ascending="elpd" not in table, kind="stable")
    return Findings.of(ranked, "Model Comparison", notes)


def _deviance(result: Result, notes: list[str]) -> dict[str, float]:
    model, statistics = result.model, result.tables["FitStatistics"]["Value"]
    shift = response_jacobian(model, result.posterior.run.x[0]) if isinstance(model, Regression) else 0.0
    if abs(shift) > 1e-4:
        notes.append("Every DIC is for the response as given, so one that its own report gives for log time differs.")
    return {"DIC": float(statistics["DIC"]) - 2 * shift, "pD": float(statistics["pD"])}


def _cross_validation(results: Mapping[Any, Result], notes: list[str]) -> dict[str, Any]:
    for name, result in results.items():
        if obstacle := result._left_out.obstacle:
            notes.append(f"DIC sets the order, because the loo() of {name} gives no total. {obstacle}")
            warn(notes[-1])
            return {}
    parts = [result._left_out for result in results.values()]
    table = pd.DataFrame([part.summary() for part in parts])
    best = parts[int(table["elpd"].argmax())]
    table["elpd_diff"] = table["elpd"] - table["elpd"].max()
    table["se_diff"] = [error_of_sum(part.log_cpo - best.log_cpo, best.freq) for part in parts]
    return {str(name): column.to_numpy() for name, column in table.items()}


def _bayes_factors(posteriors: Mapping[Any, Posterior], notes: list[str]) -> dict[str, Any]:
    priors = [posterior.prior for posterior in posteriors.values()]
    for name, posterior in posteriors.items():
        if obstacle := evidence.obstacle(posterior) or prior_doubts.unshared_defaults(posterior.prior, priors):
            notes.append(f"There are no Bayes factors. {name}: {obstacle}")
            return {}
    estimates = [evidence.log_marginal(posterior) for posterior in posteriors.values()]
    for name, posterior in posteriors.items():
        if doubt := prior_doubts.vague(posterior, prior_doubts.unshared(posterior.prior, priors)):
            notes.append(f"{name}: {doubt}")
            warn(notes[-1])
    logs = np.array(estimates)
    return {
        "LogML": logs,
        "LogMLError": [estimate.mcse for estimate in estimates],
        "BayesFactor": np.exp(logs - logs.max()),
        "Probability": special.softmax(logs),
    }
