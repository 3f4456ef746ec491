"""Survival formulas that could be fitted, but cannot be what the user means."""

import re

import numpy as np

from bayesreg.design import Design
from bayesreg.design.expressions import names_in, plain_name
from bayesreg.errors import ModelError, listing

_CENSORING = re.compile(r"cnsr|censor|cens(?![a-z])|(?<![a-z])(csr|cnsd|cen)(?![a-z])")
_NEGATED = re.compile(r"(not?|non|un)[\W_]*(cnsr|cens)")


def refuse_censoring_flag(design: Design) -> None:
    """CDISC's CNSR, like most columns of such a name, is 1 where a row is censored."""
    left = design.left
    if left.kind != "survival" or left.censored is not None:
        return
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", plain_name(left.parts["status"]) or "").lower()
    if _CENSORING.search(words) and not _NEGATED.search(words):
        given = ", ".join(left.parts.values())
        raise ModelError(
            f"{left.parts['status']} is named like a censoring flag, but stands where 1 means an event. Say which "
            f"value is censored: Surv({given}, censored=1) if 1 is, as in CDISC's CNSR, or else censored=0."
        )


def refuse_outcome_as_predictor(design: Design, split_at_events: bool) -> None:
    """A row's own time is known only at its end, unless the rows are `split_at_events`: it is then the current time."""
    left, right = design.left, {name.text for name in design.spec.formula.right_names} & design.columns.keys()
    if found := sorted(set() if split_at_events else _time_columns(design) & right):
        raise ModelError(
            f"{listing(found)} is the time of {left.text}, so on the right side the outcome would predict itself. For "
            "an effect that changes with time, split each subject's follow-up into (start, stop] rows, and write the "
            "term with start."
        )
    if (status := _columns(design, left.parts.get("status", "0"))) and status <= right:
        raise ModelError(
            f"{listing(sorted(status))} is the status of {left.text}, so on the right side the outcome would predict "
            "itself. Drop it there."
        )


def _time_columns(design: Design) -> set[str]:
    """The columns that hold the time, and their copies. An entry, an origin or a unit is known from the outset."""
    parts = design.left.parts
    roles = [role for role in ("stop", "lower", "upper") if role in parts]
    text = " + ".join(parts[role] for role in roles)
    own = _columns(design, text) - _columns(design, parts.get("start", "0"))
    own = {name for name in own if not re.search(rf"[-/][\s(`]*{re.escape(name)}(?!\w)", text)}
    times = [design.numbers(role, finite=False) for role in roles]
    numeric = {name: values for name, values in design.columns.items() if isinstance(values, np.ndarray)}
    return own | {name for name, values in numeric.items() if any(np.array_equal(values, time) for time in times)}


def _columns(design: Design, text: str) -> set[str]:
    return {name.text for name in names_in(text)} & design.columns.keys()
