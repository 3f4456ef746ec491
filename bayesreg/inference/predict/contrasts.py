"""A column's effect: on the mean response, standardised to the fitted rows, and on the odds."""

import itertools
import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.design.expressions import names_in
from bayesreg.errors import ModelError, unknown
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.prediction import presented, require_room
from bayesreg.inference.predict.predictor import Predictor, regression
from bayesreg.inference.predict.ratios import MOST_RATIOS, ratios
from bayesreg.inference.predict.response_scale import log_unit, scale_note, transform
from bayesreg.inference.predict.settings import (
    Setting,
    as_text,
    described,
    discrete_values,
    levels_of,
    require_predictor,
    row_counts,
    settings,
    several,
)
from bayesreg.inference.predict.steps import expressions_of, levels_or_bands, steps_note
from bayesreg.model.distribution import HasChoiceSets, HasMean
from bayesreg.model.links import LINKS
from bayesreg.runtime.arrays import Floats


def contrast(
    posterior: Posterior, column: str, scale: str, units: Any, values: Any, at: Any, effects: str, draws: bool
) -> pd.DataFrame:
    model = regression(posterior.model, "A contrast").predictive
    design = model.design
    if isinstance(model.distribution, HasChoiceSets):
        raise ModelError(
            "A change in every alternative of a set cancels. Compare shares() for two versions of the data."
        )
    if not isinstance(model.distribution, HasMean):
        raise ModelError("A Cox model has no mean response to contrast. Use hazard_ratios(), survival() or rmst().")
    if scale not in ("difference", "ratio"):
        raise unknown("scale", scale, ("difference", "ratio"))
    require_predictor(design, column)
    versions, pairs = _versions(design, column, units, values)
    fixed = settings(design, at, [column])
    if (count := len(pairs) * len(fixed)) > MOST_RATIOS:
        raise ModelError(f"That is {count:,} contrasts, and the limit is {MOST_RATIOS:,}. Choose some with values=.")
    require_room(count, len(posterior.run.x))
    unit = log_unit(model) if scale == "ratio" else None
    weights, notes = row_counts(design) / row_counts(design).sum(), []

    def average(setting: Setting) -> Floats:
        predictor = Predictor.of(posterior, design.frame.assign(**setting), "mean", effects)
        model.require_estimable(predictor.rows, f"the mean under this change of {column}")
        notes.append(predictor.effects_note)
        return np.asarray(next(predictor.sums(np.zeros(design.size, np.int64), weights, 1))[0])

    def compared(new: Floats, old: Floats) -> Floats:
        if scale == "difference":
            return new - old
        if unit is not None:
            return np.exp((new - old) / unit)
        if (new <= 0).any() or (old <= 0).any():
            raise ModelError("A ratio needs positive means, and some draws are not. Use scale='difference'.")
        return new / old

    labels, rows, moved = [], [], False
    for setting in fixed:
        means = [average(setting | {column: version}) for version in versions]
        moved |= any((mean != means[0]).any() for mean in means)
        for text, (a, b) in pairs:
            labels.append(f"{column} {text} at {described(setting)}" if setting else f"{column} {text}")
            rows.append(compared(means[b], means[a]))
    if not moved and values is None:
        raise ModelError(
            f"This change of {column} alters no row's mean, as when it crosses no step of a term. Name the values to "
            "compare with values=, or give larger units=."
        )
    if unit is None:
        title = f"Standardised {scale.capitalize()}s in the Mean for {column}"
        notes.append(scale_note(model))
    else:
        power = "d" if math.isclose(unit, 1) else f"d / {unit:.4g}"
        title = f"Standardised Ratios of Geometric Means for {column}"
        notes.append(f"These are ratios of geometric means: exp({power}) for a difference d in {transform(model)}.")
    if values is None:
        notes.append(steps_note(design, column))
    notes = [*dict.fromkeys(notes), _exposure_note(design, column, fixed[0])]
    index = pd.Index(labels, name="Comparison")
    return presented(posterior, np.array(rows), index, title, draws, scale == "ratio", notes=notes)


def _exposure_note(design: Design, column: str, held: Setting) -> str:
    """What exposure the means are for, under an offset."""
    offsets = design.spec.formula.offsets
    if not offsets:
        return ""
    read = dict.fromkeys(name.text for text in offsets for name in names_in(text) if name.role != "function")
    own = [name for name in read if name in design.columns and name != column and name not in held]
    offset = " + ".join(f"offset({text})" for text in offsets)
    if not own:
        return f"The means are for the exposure that each label gives to {offset}."
    numbers = [name for name in own if levels_of(design, name) is None]
    averages = {name: float(np.average(design.columns[name], weights=row_counts(design))) for name in numbers}
    on_average = f" (on average {described(averages)})" if averages else ""
    return (
        f"The means are for each fitted row's own exposure in {offset}{on_average}. For one exposure, give it as "
        f"at={{{own[0]!r}: value}}."
    )


def _versions(design: Design, column: str, units: Any, values: Any) -> tuple[list[Any], list[tuple[str, Any]]]:
    """What to put in the column, and each contrast's label with the places of its old and new versions."""
    own = design.columns[column]
    if units is not None and (levels_of(design, column) is not None or values is not None):
        raise ModelError("units= is for a numeric column, and cannot go with values=.")
    named = None
    if values is not None:
        named = [(as_text(value), value) for value in several(values, "values=")]
    elif units is None:
        named = levels_or_bands(design, column)
        if named is None and (np.isin(own, (0, 1)).all() or not expressions_of(design, column)):
            found = discrete_values(design, column) or []  # A number that no term reads labels groups.
            named = [(as_text(value), value) for value in (found if len(found) > 1 else (0, 1))]
    if named is None:
        steps = several(1 if units is None else units, "units=")
        if not all(isinstance(step, Real) and math.isfinite(step) and step for step in steps):
            raise ModelError(f"units= takes one or more numbers other than 0, not {units!r}.")
        return [own + step for step in (0, *steps)], [(f"per {as_text(s)}", (0, k + 1)) for k, s in enumerate(steps)]
    if not 1 < len(named) <= math.isqrt(2 * MOST_RATIOS):
        raise ModelError(f"A contrast compares 2 to 100 values of {column}, not {len(named):,}. Set values=.")
    texts, versions = zip(*named)
    places = itertools.combinations(range(len(versions)), 2)
    return list(versions), [(f"{texts[b]} vs {texts[a]}", (a, b)) for a, b in places]


def odds_ratios(posterior: Posterior, column: str, units: Any, at: Any, draws: bool) -> pd.DataFrame:
    model = regression(posterior.model, "An odds ratio").predictive
    logit = model.distribution.link is LINKS["logit"] and not model.fixed.copies
    if not (logit or isinstance(model.distribution, HasChoiceSets)):
        raise ModelError(
            "Odds ratios are for one regression with the logit link, or a choice model. Use contrast(), or for "
            "survival times hazard_ratios()."
        )
    return ratios(posterior, column, units, at, draws, "Odds Ratios")
