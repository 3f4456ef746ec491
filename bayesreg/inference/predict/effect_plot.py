"""The prediction along one column, with the others held still."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, unknown
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.predictor import Predictor, regression
from bayesreg.inference.predict.settings import (
    described,
    discrete_values,
    group_columns,
    predictors,
    require_predictor,
    settings,
    typical_row,
    values_to_show,
)
from bayesreg.model.distribution import HasChoiceSets, HasMean
from bayesreg.posterior.estimates import ESTIMATE_COLUMNS, estimate_rows
from bayesreg.report.plots import predictions as plots

_POINTS, _MOST_CURVES, _MOST_LEVELS = 80, 8, 100


def effect_plot(posterior: Posterior, column: Any, by: str | None, at: Any, scale: str | None, alpha: float) -> Any:
    model = regression(posterior.model, "An effect plot").predictive
    design = model.design
    if isinstance(model.distribution, HasChoiceSets):
        raise ModelError("An alternative's chance depends on the others in its set. Use shares() or odds_ratios().")
    groups = group_columns(design)
    if column is None and not (column := next((name for name in predictors(design) if name not in groups), None)):
        raise ModelError("The model has no column whose effect could be drawn.")
    scale = (
        ("mean" if isinstance(model.distribution, HasMean) and not design.strata else "link")
        if scale is None
        else scale
    )
    if scale not in ("mean", "link"):
        raise unknown("scale", scale, ("mean", "link"))
    varied = [column] if by is None else [column, by]
    for name in varied:
        require_predictor(design, name)
    if by == column:
        raise ModelError(f"by= takes a column other than {column}.")
    curves = settings(design, at, varied)
    if by is not None:
        curves = [{by: value} | curve for value in values_to_show(design, by) for curve in curves]
    levels = discrete_values(design, column)
    if len(curves) > _MOST_CURVES or len(levels or ()) > _MOST_LEVELS:
        raise ModelError(f"An effect plot has up to {_MOST_CURVES} curves and {_MOST_LEVELS} levels. Choose with at=.")
    grid = levels or np.linspace(design.columns[column].min(), design.columns[column].max(), _POINTS)
    held = {name: value for name, value in typical_row(design).items() if name != column and name not in curves[0]}
    shared = {name: value for name, value in curves[0].items() if all(curve[name] == value for curve in curves)}
    effects = "zero" if groups and not groups & {column, *curves[0]} else "fitted"

    tables = {}
    for curve in curves:
        predictor = Predictor.of(posterior, pd.DataFrame({column: grid} | held | curve), scale, effects)
        rows = np.vstack(list(predictor.map(lambda block, _: estimate_rows(np.ascontiguousarray(block.T), alpha))))
        rows[model.not_estimable(predictor.rows)] = np.nan
        label = described({name: value for name, value in curve.items() if name not in shared})
        tables[label] = pd.DataFrame(rows, pd.Index(grid, name=column), ESTIMATE_COLUMNS)
    still = described({name: v for name, v in (held | shared).items() if name not in groups or effects == "fitted"})
    remarks = [f"At {still}" if still else "", "random effects at zero" if effects == "zero" else ""]
    caption = "; ".join(remark for remark in remarks if remark)
    ylabel = f"Mean of {design.left.text}" if scale == "mean" else "Linear predictor"
    return plots.effect(tables, levels is not None, ylabel, textwrap.fill(caption, 90, max_lines=3), alpha)
