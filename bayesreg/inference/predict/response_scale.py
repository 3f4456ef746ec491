"""The scale of a response that the formula transforms, such as np.log(y), and what a ratio means on it."""

import contextlib
import math
from typing import Any

import numpy as np

from bayesreg.design.expressions import names_in, plain_name, value_of
from bayesreg.errors import ModelError
from bayesreg.model.predictive import Predictive
from bayesreg.runtime.arrays import Floats

_FACTOR = 0.6
"""The data are multiplied by this to see what a transform does. It is below 1, so that proportions stay in range."""
_ROUNDING = 1e-9


def transform(model: Predictive) -> str | None:
    """The expression that gives a continuous response, unless it is a plain column."""
    parts = model.design.left.parts
    text = next((parts[role] for role in ("y", "stop", "lower") if role in parts), None)
    return None if text is None or plain_name(text) or model.distribution.discrete else text


def scale_note(model: Predictive) -> str:
    text = transform(model)
    return "" if text is None else f"The response is on the scale of {text}, and is not transformed back."


def require_additive(model: Predictive) -> None:
    """Refuse to sum a response whose sum is no quantity on the data's own scale, as that of logs is not."""
    if (text := transform(model)) is None:
        return
    with contextlib.suppress(ModelError):
        if model.design.size and log_unit(model) is None:
            return
    raise ModelError(
        f"A total of {text} is not a total of the data. Transform the draws back and sum them, as in "
        "np.exp(result.predict(new, 'response', draws=True)).sum(axis=1), or model the response itself with link='log'."
    )


def log_unit(model: Predictive) -> float | None:
    """For a logged response, what it gains when the data are multiplied by e: 1 for np.log(y), 0.434 for np.log10(y).

    None where a ratio of means is right as it is, as for y / 60. Any other transform has no ratio, and is refused.
    The transform is tried on the data, so its name does not matter.
    """
    if (text := transform(model)) is None:
        return None
    design, state = model.design, dict[str, Any]()
    read = [name.text for name in names_in(text) if name.role != "function" and name.text in design.columns]
    numbers = [name for name in read if design.columns[name].dtype.kind in "fiu"]
    if not numbers:  # As for a difference of dates.
        return None

    def response(scaled: list[str]) -> Floats:
        columns = design.columns | {name: _FACTOR * design.columns[name] for name in scaled}
        return np.asarray(value_of(text, columns, design.spec.scope, state), float)

    before = response([])
    known = np.isfinite(before)
    tolerance = _ROUNDING * np.abs(before[known]).max(initial=0)
    units = []
    for scaled in (numbers, *([name] for name in numbers)):  # a + b follows its columns together, and a / b follows a.
        after = response(scaled)[known]
        if np.allclose(after, _FACTOR * before[known], 0, tolerance):
            return None
        shift = after - before[known]
        if np.allclose(shift, shift[0], 0, tolerance) and abs(shift[0]) > tolerance:
            units.append(float(shift[0]) / math.log(_FACTOR))
    if len(numbers) == 1 and units:
        return units[0]
    if units and (positive := [unit for unit in units if unit > 0]):  # The log of a product or a quotient.
        return min(positive)
    raise ModelError(
        f"A ratio of the means of {text} is no ratio on the data's own scale. Only a log has one, of geometric means. "
        "Use scale='difference', or model the response itself with link='log'."
    )
