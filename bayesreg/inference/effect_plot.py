"""The prediction along one column, with the others held still."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from ..analysis import Posterior
from ..design import Design
from ..errors import ModelError, unknown
from ..models.choice import ChoiceModel
from ..posterior.estimates import ESTIMATE_COLUMNS, estimate_rows
from ..report.plots import predictions as plots
from .estimable import not_estimable
from .outcome import has_pointwise_terms, without_groups
from .predictor import Predictor, regression
from .settings import described, levels_of, predictors, require_predictor, settings

_POINTS, _MOST_CURVES, _MOST_LEVELS = 80, 8, 100


def effect_plot(posterior: Posterior, column: Any, by: str | None, at: Any, scale: str | None, alpha: float) -> Any:
    model = regression(posterior.model, "An effect plot")
    design = model.design
    if isinstance(without_groups(model), ChoiceModel):
        raise ModelError("An alternative's chance depends on the others in its set. Use shares() or odds_ratios().")
    groups = {name for term in design.spec.formula.groups for name in term.columns}
    if column is None and not (column := next((name for name in predictors(design) if name not in groups), None)):
        raise ModelError("The model has no column whose effect could be drawn.")
    scale = ("mean" if has_pointwise_terms(model) and not design.strata else "link") if scale is None else scale
    if scale not in ("mean", "link"):
        raise unknown("scale", scale, ("mean", "link"))
    varied = [column] if by is None else [column, by]
    for name in varied:
        require_predictor(design, name)
    if by == column:
        raise ModelError(f"by= takes a column other than {column}.")
    curves = settings(design, at, varied)
    if by is not None:
        values = _distinct(design, by) or np.unique(np.quantile(design.columns[by], [0.25, 0.5, 0.75])).tolist()
        curves = [{by: value} | curve for value in values for curve in curves]
    levels = _distinct(design, column)
    if len(curves) > _MOST_CURVES or len(levels or ()) > _MOST_LEVELS:
        raise ModelError(f"An effect plot has up to {_MOST_CURVES} curves and {_MOST_LEVELS} levels. Choose with at=.")
    grid = levels or np.linspace(design.columns[column].min(), design.columns[column].max(), _POINTS)
    held = {name: _usual(design, name) for name in predictors(design) if name != column and name not in curves[0]}
    shared = {name: value for name, value in curves[0].items() if all(curve[name] == value for curve in curves)}
    effects = "zero" if groups and not groups & {column, *curves[0]} else "fitted"

    tables = {}
    for curve in curves:
        predictor = Predictor.of(posterior, pd.DataFrame({column: grid} | held | curve), scale, effects)
        rows = np.vstack(list(predictor.map(lambda block, _: estimate_rows(np.ascontiguousarray(block.T), alpha))))
        rows[not_estimable(model, predictor.rows)] = np.nan
        label = described({name: value for name, value in curve.items() if name not in shared})
        tables[label] = pd.DataFrame(rows, pd.Index(grid, name=column), ESTIMATE_COLUMNS)
    still = described({name: v for name, v in (held | shared).items() if name not in groups or effects == "fitted"})
    caption = "; ".join([f"At {still}"] * bool(still) + ["random effects at zero"] * (effects == "zero"))
    ylabel = f"Mean of {design.left.text}" if scale == "mean" else "Linear predictor"
    return plots.effect(tables, levels is not None, ylabel, textwrap.fill(caption, 90, max_lines=3), alpha)


def _distinct(design: Design, name: str) -> list[Any] | None:
    """The values of a factor, a grouping column, or a number that takes only two."""
    formula, values = design.spec.formula, design.columns[name]
    if (levels := levels_of(design, name)) is not None:
        return levels
    labels = name in formula.strata or any(name in term.columns for term in formula.groups)
    return np.unique(values).tolist() if labels or len(np.unique(values)) <= 2 else None


def _usual(design: Design, name: str) -> Any:
    return (_distinct(design, name) or [float(np.average(design.columns[name], weights=design.freq))])[0]
