"""Reading a design's left side as the response that a model needs."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.design.columns import as_levels, find_level, twin_levels
from bayesreg.errors import ModelError, listing, unknown
from bayesreg.likelihoods.glm.distributions import Form, Observed
from bayesreg.runtime.arrays import Floats


def read_response(design: Design, form: Form) -> tuple[Observed, tuple[Any, Any] | None]:
    """The observations, and for a binary response the labels of the event and of the other level."""
    left, spec, binomial = design.left, design.spec, form.response == "binomial"
    if left.kind in ("survival", "interval"):
        raise ModelError(f"{left.text} is a censored response. Use a survival family, such as 'cox' or 'weibull'.")
    if left.kind == "ratio" and not binomial:
        raise ModelError(f"{left.text} means events/trials, for family='binomial'. For a ratio write I({left.text}).")
    if spec.event is not None and not (binomial and left.kind == "plain"):
        raise ModelError("event= names the modelled level of a binary response, and this model has none.")
    if spec.se is not None and form.name != "normal":
        raise ModelError("se= gives the known standard errors of a normal response, so it needs family='normal'.")
    if spec.se is not None and spec.weight is not None:
        raise ModelError("Give se= or weight=, not both: known standard errors already set each row's weight.")
    trials, labels = np.ones(design.size), None
    if left.kind == "ratio":
        y, trials = (_counts(design, role) for role in ("events", "trials"))
        design.require(y <= trials, f"{left.parts['events']} must be at most {left.parts['trials']}", y)
    elif binomial:
        y, labels = binary(design)
    elif form.response == "count":
        y = _counts(design, "y", "For a rate, model the count with offset(np.log(exposure)).")
    else:
        y = design.numbers("y")
    if form.response == "positive":
        design.require(y > 0, f"For family='{form.name}', {left.text} must be positive", y)
    return Observed(y, trials, design.weight / design.se**2), labels


def _counts(design: Design, role: str, remedy: str = "") -> Floats:
    values = design.numbers(role)
    whole = np.round(values)
    fine = (whole >= 0) & (np.abs(values - whole) <= 1e-9 + 1e-14 * whole)
    design.require(fine, f"{design.left.parts[role]} must be a count (0, 1, 2, ...)", values, remedy)
    return whole


def binary(design: Design) -> tuple[Floats, tuple[Any, Any]]:
    """1 for the modelled event and 0 otherwise, and the labels of the two."""
    values, name, event = design.response["y"], design.left.text, design.spec.event
    if event is None and isinstance(values, np.ndarray) and ((values == 0) | (values == 1)).all():
        return values.astype(float), (True, False) if values.dtype == bool else (1, 0)
    factor = as_levels(values)
    design.require(factor.codes >= 0, f"{name} must be defined")
    levels = list(factor.categories)
    if len(levels) > 2:
        twins = twin_levels(levels)
        advice = f"These differ only in case or spaces: {twins}." if twins else "For counts write events/trials."
        raise ModelError(
            f"A binary response has two values, but {name} has {len(levels):,}: {listing(levels)}. {advice}"
        )
    if twins := twin_levels(levels):
        raise ModelError(f"The values of {name} differ only in case or spaces: {twins}.")
    if event is None and not set(levels) <= {0, 1}:
        raise ModelError(
            f"{name} is coded {listing(map(repr, levels))}. Name the modelled level with event=, such as "
            f"event={levels[-1]!r}."
        )
    event = 1 if event is None else event
    position = find_level(event, levels)
    if position is None and not {event, *levels} <= {0, 1}:
        raise unknown(f"event for {name}:", event, levels)
    other = next((level for i, level in enumerate(levels) if i != position), "(none)")
    return (factor.codes == position).astype(float), (event if position is None else levels[position], other)


def response_profile(observed: Observed, freq: Floats, labels: tuple[Any, Any] | None) -> pd.DataFrame:
    totals = [freq @ observed.y, freq @ (observed.trials - observed.y)]
    table = pd.DataFrame({"Outcome": ["Event", "Nonevent"], "Frequency": np.array(totals).astype(np.int64)})
    table.index = pd.Index([str(label) for label in labels or ("Events", "Trials - Events")], name="Value")
    table.attrs["title"] = "Response Profile"
    return table
