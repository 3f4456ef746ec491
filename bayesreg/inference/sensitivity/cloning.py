"""Data cloning (Lele, Dennis and Lutscher, 2007): the posterior from k independent copies of the data.

As k grows its mean goes to the MLE, and k times its variance to the MLE's. A variance that stops falling belongs to a
parameter that the data do not identify.
"""

import copy
import functools
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design, Group
from bayesreg.errors import ModelError, Notes, listing, warn
from bayesreg.inference.analysis import Posterior, Request
from bayesreg.inference.observations import has_pointwise_terms
from bayesreg.inference.refits import refit_options
from bayesreg.model.base import HoldsPriors, Model
from bayesreg.model.regression import Regression
from bayesreg.posterior.convergence import least_ess
from bayesreg.report.findings import Findings
from bayesreg.report.plots import sensitivity as plots
from bayesreg.runtime.arguments import whole_number
from bayesreg.runtime.arrays import Floats
from bayesreg.samplers import rule

MOST_ROWS = 2_000_000
_LEAST_RATE, _LEAST_ESS = 0.5, 100


def clone(posterior: Posterior, request: Request | None, k: Any) -> Findings:
    model = posterior.model
    ks = _copies(model, k)
    draws, doubts = {}, []
    for count in ks:
        draws[count] = (
            model.publish(posterior.run.x) if count == 1 else _draws(posterior, _cloned(model, request, count))
        )
        chains = {name: v.reshape(posterior.options.nchain, -1) for name, v in draws[count].items() if np.ptp(v)}
        if poor := [name for name, values in chains.items() if least_ess(values, _LEAST_ESS) < _LEAST_ESS]:
            doubts.append(f"With k = {count} the chain mixed too poorly to trust the variance of {listing(poor)}.")
    rows, flagged = {}, []
    for name in draws[ks[0]]:
        variances = np.array([draws[count][name].var(ddof=1) for count in ks])
        # The quartiles judge, because a heavy tail at a low k would make any variance seem to fall.
        before, after = (np.ptp(np.quantile(draws[count][name], [0.25, 0.75])) ** 2 for count in ks[-2:])
        identified = bool(after <= before * (ks[-2] / ks[-1]) ** _LEAST_RATE)
        flagged += [name] * (not identified)
        for count, variance in zip(ks, variances):
            ratio = variance / variances[0] if variances[0] else math.nan
            rows[name, count] = (draws[count][name].mean(), count * variance, ratio, identified)
    if flagged:
        doubts.append(
            f"The data do not identify {listing(flagged)}, or say so little that {ks[-1]} copies of them are still "
            "outweighed by the prior: the variance does not fall as 1/k."
        )
    for doubt in doubts:
        warn(doubt)
    index = pd.MultiIndex.from_tuples(list(rows), names=["Parameter", "k"])
    table = pd.DataFrame(list(rows.values()), index, ["Mean", "ScaledVariance", "VarianceRatio", "Identified"])
    legend = "As k grows, Mean nears the MLE, and ScaledVariance (k times the variance) the MLE's variance."
    findings = Findings.of(table, "Data Cloning", [legend, *doubts], functools.partial(plots.cloning, table))
    findings.attrs["doubts"] = doubts
    return findings


def _copies(model: Model, k: Any) -> list[int]:
    """The numbers of copies, in order and from 1. The default is lower where every copy takes rows of its own."""
    rows = model.size if isinstance(model, Regression) and _needs_rows(model) else 0
    if k is None:
        grouped = isinstance(model, Regression) and bool(model.design.groups)
        k = (4, 16) if grouped or rows > 300 else (10, 100)
    ks = sorted({1, *(whole_number(count, "k", 1) for count in (k if isinstance(k, Iterable) else [k]))})
    if len(ks) < 2:
        raise ModelError("Cloning needs a k above 1, such as k=[1, 10, 100].")
    if rows * ks[-1] > MOST_ROWS:
        raise ModelError(
            f"{ks[-1]:,} copies would have {rows * ks[-1]:,} rows, and the limit is {MOST_ROWS:,}. Lower k."
        )
    return ks


def _needs_rows(model: Regression) -> bool:
    """Whether frequencies would be wrong, as the copies would share their groups or risk sets."""
    return bool(model.design.groups) or not has_pointwise_terms(model)


def _cloned(model: Model, request: Request | None, k: int) -> Model:
    if isinstance(model, HoldsPriors):
        return model.cloned(k)
    if request is None or not isinstance(model, Regression):
        raise ModelError("This model's data cannot be cloned.")
    design = (
        _tiled(model.design, k, not has_pointwise_terms(model)) if _needs_rows(model) else _repeated(model.design, k)
    )
    clone, names = request.model_of(design, Notes(quiet=True)), [parameter.name for parameter in model.parameters]
    if clone.likelihood.definitions(names, True) != model.likelihood.definitions(names, True):
        raise ModelError("The copies would get other hazard intervals than the fit. Give Piecewise its cut points.")
    return clone.keeping(model.keep)


def _repeated(design: Design, k: int) -> Design:
    design = copy.copy(design)
    design.freq = design.freq * k
    return design


def _tiled(design: Design, k: int, own_strata: bool) -> Design:
    """The coded rows are copied, and not the data, so that transforms keep the centres and scales of the fit."""
    index, number = np.tile(np.arange(design.size), k), np.repeat(np.arange(k), design.size)

    def apart(group: Group) -> Group:
        levels = [(count, level) for count in range(k) for level in group.levels]
        return replace(group, levels=levels, codes=group.codes + number * len(group.levels))

    new = design.take(index)
    new.groups = [apart(group) for group in new.groups]
    for name in design.spec.extra:
        new.columns[name] = (pd.factorize(design.columns[name])[0][index] + number * design.size).astype(float)
    if own_strata:
        new.strata = apart(new.strata or Group("copy", [0], np.zeros(new.size, np.int64)))
    return new


def _draws(posterior: Posterior, model: Model) -> dict[str, Floats]:
    """Under the fit's own prior: a default that is worked out from the data must not change with k."""
    options = refit_options(posterior.options, {})
    run = rule.sample(model, posterior.prior, options)
    return {name: values.copy() for name, values in model.publish(run.x).items()}
