"""Grambsch and Therneau's score test of proportional hazards, from a Cox model's Schoenfeld residuals."""

import functools

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.errors import ModelError, listing
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.survival.kaplan_meier import kaplan_meier
from bayesreg.likelihoods.survival.cox import CoxLikelihood
from bayesreg.likelihoods.survival.schoenfeld import Schoenfeld
from bayesreg.model.regression import Regression
from bayesreg.report.findings import Findings
from bayesreg.report.plots import predictions as plots

_LEVEL = 0.05


def proportional_hazards(posterior: Posterior, model: Regression) -> Findings:
    """Whether each term's coefficients drift with 1 - S(t), the Kaplan-Meier scale of time."""
    cox, names = model.likelihood, model.coefficients
    assert isinstance(cox, CoxLikelihood)
    if not names:
        raise ModelError("The model has no coefficient whose hazard ratio could change with time.")
    if not cox.has_events:
        raise ModelError("There are no events, so the data say nothing about proportional hazards.")
    at_mle = not (model.random or model.fixed.collinear or model.ml_report.doubt)
    x = model.ml.x if at_mle else posterior.run.x.mean(axis=0)
    beta, eta = (
        x[: len(names)],
        model.predictive.linear_predictor(x[None], model.design.rows(), slice(0, model.design.size))[0],
    )
    found = Schoenfeld(cox, model.fixed.kept, eta)
    rows, time, weight, residuals = found.rows, found.time, found.weight, found.residuals
    times, survival = kaplan_meier(cox.times, model.design.freq)
    g = 1 - np.append(1.0, survival)[np.searchsorted(times, time)]
    g -= np.average(g, weights=weight)
    moments = np.array([found.information(weight * g**power) for power in range(3)])
    unit = np.sqrt(np.diag(moments[0]))
    both, mixed, own = moments / np.outer(unit, unit)
    inverse = np.linalg.pinv(both, hermitian=True)
    # The part of the drift's score and information that the coefficients themselves cannot take up.
    score = (weight * g) @ residuals / unit - mixed @ inverse @ (weight @ residuals / unit)
    information = own - mixed @ inverse @ mixed

    terms = {term: [names.index(n) for n in held if n in names] for term, held in model.design.coding.terms.items()}
    terms = {term: places for term, places in terms.items() if places}
    tests = []
    for places in [*terms.values(), list(range(len(names)))]:
        values, vectors = np.linalg.eigh(information[np.ix_(places, places)])
        kept = values > 1e-10
        statistic = np.sum((score[places] @ vectors[:, kept]) ** 2 / values[kept]) if kept.any() else np.nan
        tests.append({"ChiSq": statistic, "DF": kept.sum(), "p": special.chdtrc(kept.sum(), statistic)})
    table = pd.DataFrame(tests, pd.Index([*terms, "(Global)"], name="Term"))

    notes = [f"Score tests at the {'maximum likelihood estimate' if at_mle else 'posterior mean'}."]
    if len(drifting := table.index[:-1][table["p"][:-1] < _LEVEL]):
        notes.append(f"The hazard ratio seems to change with time for {listing(drifting)}. Consider strata().")
    order = np.argsort(time, kind="stable")
    scaled = beta + weight.sum() * (residuals / unit) @ inverse / unit
    p = {names[j]: table["p"].iloc[k] for k, places in enumerate(terms.values()) for j in places}
    figure = functools.partial(plots.schoenfeld, pd.DataFrame(scaled[order], time[order], names), beta, p)
    findings = Findings.of(table, "Test of Proportional Hazards", notes, figure)
    index = pd.MultiIndex.from_arrays([list(model.design.labels[rows[order]]), time[order]], names=["Row", "Time"])
    findings.residuals = pd.DataFrame(residuals[order], index, names)
    return findings
