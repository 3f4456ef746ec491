"""What the plots of survival curves show: which curves, their bands, and the data to set beside them."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.design.columns import at_rows
from bayesreg.errors import ModelError, unknown
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.settings import (
    as_text,
    discrete_values,
    group_columns,
    predictors,
    typical_row,
    values_to_show,
)
from bayesreg.inference.survival.curves import of_sorted_columns
from bayesreg.inference.survival.kaplan_meier import kaplan_meier
from bayesreg.inference.survival.subjects import Subjects, survival_likelihood
from bayesreg.io.tables import as_frame
from bayesreg.likelihoods.survival.cox import CoxLikelihood
from bayesreg.likelihoods.survival.times import Times
from bayesreg.model.distribution import Batch
from bayesreg.posterior.estimates import quantiles
from bayesreg.report.plots.survival import Curve, curves
from bayesreg.runtime.arrays import Bools, Floats

MOST_CURVES = 8


def plot(posterior: Posterior, new: Any, by: str | None, alpha: float, area: bool) -> Any:
    """Survival curves, or with `area` restricted means by horizon, for the rows of `new` or the levels of `by`."""
    likelihood = survival_likelihood(posterior, "This plot")
    design, caption, setting = likelihood.design, "", ""
    if new is not None and by is not None:
        raise ModelError("Give the curves either as the rows of new=, or as the levels of by=, not both.")
    frame, shown = (as_frame(new), None) if new is not None else _typical_rows(design, by)
    if new is None and design.strata and isinstance(likelihood, CoxLikelihood):
        eventful = np.isin(Batch(design, design.rows(frame), slice(None)).strata, likelihood.risk_sets.stratum)
        if eventful.any() and not eventful.all():
            frame, caption = frame[eventful], "Strata with no events are left out. "
    if len(frame) > MOST_CURVES:
        raise ModelError(f"The plot holds at most {MOST_CURVES} curves, not {len(frame):,}. Choose some with new=.")
    subjects = Subjects.of(posterior, frame, "zero" if design.groups and new is None else "fitted", "This plot")
    if subjects.missing.any():
        raise ModelError(f"There is no curve for {at_rows(subjects.missing, frame.index)}: a value is missing.")
    used = [name for name in predictors(design) if name in frame]
    if shown is None:
        shown = [name for name in used if frame[name].nunique() > 1 or (len(frame) == 1 and _levels(design, name))]
    elif rest := [f"{name}={as_text(frame[name].iloc[0])}" for name in used if name not in shown]:
        setting = f"At {', '.join(rest[:5])}{', …' if len(rest) > 5 else ''}"
    origin = 0.0 if area else float(likelihood.outcome.upper.min(initial=0.0))
    starts = np.maximum(subjects.entry, origin)
    times = np.linspace(starts.min(), subjects.follow_up.max(), 50 if area else 100)
    if isinstance(likelihood, CoxLikelihood) and not area:  # The curve bends at each event, and jumps at a tie.
        sets, events = likelihood.risk_sets, subjects.default_times()
        tied = np.intersect1d(events, sets.time[sets.failing(design.freq[sets.rows]) > 1])
        times = np.concatenate([times[::4], events, np.nextafter(tied, -np.inf)])
    times = np.unique(np.concatenate([times, starts, subjects.follow_up]))
    values = subjects.restricted_mean(times) if area else subjects.survival(times)
    band = functools.partial(quantiles, probabilities=[0.5, alpha / 2, 1 - alpha / 2])
    estimates = {k: of_sorted_columns(band, draws) for k, draws in values}
    drawn = []
    for k, end in enumerate(subjects.follow_up):
        row, kept = frame.iloc[k], (times >= starts[k]) & (times <= end)
        label = ", ".join(f"{name}={as_text(row[name])}" for name in shown) or (
            "All" if len(frame) == 1 else str(row.name)
        )
        alike = likelihood.strata == subjects.strata[k]
        for name in filter(lambda name: _levels(design, name), shown):
            alike &= np.asarray(design.columns[name]) == row[name]
        observed = _observed(likelihood.times, design.weight * design.freq, alike, subjects.entry[k], starts[k], area)
        median, lower, upper = estimates[k][kept].T
        drawn.append(Curve(label, times[kept], median, lower, upper, observed))
    if len(drawn) > 1 and not any(_levels(design, name) for name in shown):  # They all stand for the same rows.
        drawn = [curve._replace(observed=None) for curve in drawn]
    if setting:
        caption += f"{setting}; Kaplan-Meier is unadjusted.\n" if drawn[0].observed else f"{setting}.\n"
    if subjects.late.any():
        caption += "Each curve is conditional on being alive at its entry.\n"
    xlabel = "Horizon" if area else design.left.parts.get("stop", "Time")
    return curves(drawn, area, xlabel, caption, alpha)


def _levels(design: Design, name: str) -> list[Any]:
    """Empty for a number with many values, and for a group."""
    return [] if name in group_columns(design) else discrete_values(design, name) or []


def _typical_rows(design: Design, by: str | None) -> tuple[pd.DataFrame, list[str]]:
    """A row for each level of `by`, or its quartiles. The other columns have their typical values."""
    names, row = predictors(design), typical_row(design)
    if by is None:
        by = next((name for name in names if 1 < len(_levels(design, name)) <= MOST_CURVES), None)
    elif by not in names:
        raise unknown("column in by=:", by, names)
    if by is None:
        return pd.DataFrame(row, [0]), []
    return pd.DataFrame([row | {by: value} for value in values_to_show(design, by)]), [by]


def _observed(
    times: Times | None, weight: Floats, rows: Bools, entry: float, first: float, area: bool
) -> tuple[Floats, Floats] | None:
    """Kaplan and Meier's curve for those of these rows that outlive `entry`, or the area under it."""
    if times is None or not (rows := rows & (times.stop > entry)).any():
        return None
    moments, alive = kaplan_meier(Times(times.start[rows], times.stop[rows], times.event[rows]), weight[rows])
    moments, alive = np.r_[first, moments, times.stop[rows].max()], np.r_[1.0, alive, alive[-1] if len(alive) else 1.0]
    return moments, first + np.append(0.0, np.cumsum(np.diff(np.maximum(moments, 0.0)) * alive[:-1])) if area else alive
