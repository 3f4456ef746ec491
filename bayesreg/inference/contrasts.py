"""A column's effect: on the mean response, standardised to the fitted rows, and on the odds."""

import itertools
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..analysis import Posterior
from ..arrays import Floats
from ..design import Design
from ..errors import ModelError, unknown
from ..models.choice import ChoiceModel
from ..models.mixtures.finite import MixtureModel
from .estimable import require_estimable
from .outcome import has_pointwise_terms, outcome, without_groups
from .prediction import presented, require_room
from .predictor import Predictor, regression
from .ratios import MOST_RATIOS, ratios
from .settings import as_text, described, levels_of, require_predictor, settings, several


def contrast(
    posterior: Posterior, column: str, scale: str, units: Any, values: Any, at: Any, effects: str, draws: bool
) -> pd.DataFrame:
    model = regression(posterior.model, "A contrast")
    design = model.design
    if isinstance(without_groups(model), ChoiceModel):
        raise ModelError(
            "A change in every alternative of a set cancels. Compare shares() for two versions of the data."
        )
    if not has_pointwise_terms(model):
        raise ModelError("A Cox model has no mean response to contrast. Use hazard_ratios(), survival() or rmst().")
    if scale not in ("difference", "ratio"):
        raise unknown("scale", scale, ("difference", "ratio"))
    require_predictor(design, column)
    versions, pairs = _versions(design, column, units, values)
    fixed = settings(design, at, [column])
    if (count := len(pairs) * len(fixed)) > MOST_RATIOS:
        raise ModelError(f"That is {count:,} contrasts, and the limit is {MOST_RATIOS:,}. Choose some with values=.")
    require_room(count, len(posterior.run.x))
    trials = outcome(model).trials
    weights = design.freq * (1.0 if trials is None else trials)

    def average(setting: Mapping[str, Any]) -> Floats:
        predictor = Predictor.of(posterior, design.frame.assign(**setting), "mean", effects)
        require_estimable(model, predictor.rows, f"the mean under this change of {column}")
        return np.asarray(predictor.sums(np.zeros(design.size, np.int64), weights / weights.sum())[0])

    labels, rows = [], []
    for setting in fixed:
        means = [average(setting | {column: version}) for version in versions]
        if scale == "ratio" and any((mean <= 0).any() for mean in means):
            raise ModelError("A ratio needs positive means, and some draws are not. Use scale='difference'.")
        for text, (a, b) in pairs:
            labels.append(f"{column} {text}" + f" at {described(setting)}" * bool(setting))
            rows.append(means[b] / means[a] if scale == "ratio" else means[b] - means[a])
    index, title = pd.Index(labels, name="Comparison"), f"Standardised {scale.capitalize()}s in the Mean for {column}"
    return presented(posterior, np.array(rows), index, title, draws, median_first=scale == "ratio")


def _versions(design: Design, column: str, units: Any, values: Any) -> tuple[list[Any], list[tuple[str, Any]]]:
    """What to put in the column, and each contrast's label with the places of its old and new versions."""
    levels, own = levels_of(design, column), design.columns[column]
    if units is not None and (levels is not None or values is not None):
        raise ModelError("units= is for a numeric column, and cannot go with values=.")
    if units is None and values is None:
        values = levels or ([0, 1] if np.isin(own, (0, 1)).all() else None)
    if values is None:
        steps = several(1 if units is None else units, "units=")
        if not all(isinstance(step, Real) and math.isfinite(step) and step for step in steps):
            raise ModelError(f"units= takes one or more numbers other than 0, not {units!r}.")
        return [own + step for step in (0, *steps)], [(f"per {as_text(s)}", (0, k + 1)) for k, s in enumerate(steps)]
    versions = several(values, "values=")
    if not 1 < len(versions) <= math.isqrt(2 * MOST_RATIOS):
        raise ModelError(f"A contrast compares 2 to 100 values of {column}, not {len(versions):,}. Set values=.")
    places = itertools.combinations(range(len(versions)), 2)
    return versions, [(f"{as_text(versions[b])} vs {as_text(versions[a])}", (a, b)) for a, b in places]


def odds_ratios(posterior: Posterior, column: str, units: Any, at: Any, draws: bool) -> pd.DataFrame:
    base = without_groups(posterior.model)
    logit = base.information().get("Link Function") == "Logit" and not isinstance(base, MixtureModel)
    if not (logit or isinstance(base, ChoiceModel)):
        raise ModelError(
            "Odds ratios are for one regression with the logit link, or a choice model. Use contrast(), or for "
            "survival times hazard_ratios()."
        )
    return ratios(posterior, column, units, at, draws, "Odds Ratios")
