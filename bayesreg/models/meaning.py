"""What a parameter's value depends on beside the data, so that a borrowed prior means the same here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from formulaic.transforms import TRANSFORMS

from ..design.expressions import names_in
from ..design.factors import factor_column
from ..design.formula import terms
from ..errors import ModelError
from ..options import Options
from ..priors.borrowed import borrowed_parts

if TYPE_CHECKING:
    from .regression import Regression

_REFERENCE = "reference level of "


def _factors(model: Regression, names: Sequence[str]) -> list[str]:
    """The factors whose origin matters: those of every term that contains a parameter's own. A baseline is in all."""
    coding = model.design.coding
    parts = {str(term): {factor.expr for factor in term.factors} for term in terms(coding.text) if term != "1"}
    own = [next((parts.get(t, set()) for t, held in coding.terms.items() if name in held), set()) for name in names]
    return sorted({factor for factors in parts.values() if any(o <= factors for o in own) for factor in factors})


def meaning(model: Regression, names: Sequence[str]) -> dict[str, str]:
    """The settings behind these parameters, in words."""
    coding = model.design.coding
    settings = {"scale of the predictor": str(model.information().get("Link Function", "Utility"))}
    for factor in _factors(model, names):
        if factor in coding.levels and any(f"{factor}[T." in name for name in coding.names):
            settings[_REFERENCE + (factor_column(factor) or factor)] = str(coding.levels[factor][0])
    base = getattr(model, "base", model)
    return settings | (base.meaning(names) if hasattr(base, "meaning") else {})


def stateful_terms(model: Regression, names: Sequence[str]) -> list[str]:
    """The transforms behind these parameters that take a centre, a scale or knots from the data."""
    stateful = {name for name, call in TRANSFORMS.items() if getattr(call, "__is_stateful_transform__", False)}
    calls = [factor for factor in _factors(model, names) if "(" in factor and factor not in model.design.coding.levels]
    return [f for f in calls if any(n.role == "function" and n.text in stateful - {"Q"} for n in names_in(f))]


def check_borrowed(model: Regression, options: Options) -> None:
    """Refuse a borrowed prior whose parameters meant something else in the fit that it came from."""
    coding = model.design.coding
    loose = {_REFERENCE + (factor_column(factor) or factor) for factor in set(coding.levels) - coding.chosen}
    for option in options.priors:
        for prior in borrowed_parts(getattr(options, option)):
            for what, here in meaning(model, prior.names or []).items():
                there = prior.meaning.get(what)
                if there is None and what in loose:
                    model.notes.add(
                        f"The borrowed {option} is taken to describe {here!r}, which is the {what} only by default. "
                        "Set ref= to confirm or change that."
                    )
                elif there not in (None, here):
                    remedy = (
                        "Set ref=." if what.startswith(_REFERENCE) else "Fit both with the same family and options."
                    )
                    raise ModelError(
                        f"The borrowed {option} does not fit this model: the {what} was {there} in the earlier fit, "
                        f"and is {here} here. {remedy}"
                    )


def adapted(model: Regression, options: Options) -> Options:
    """The options, with each borrowed prior in the form that suits this model."""
    return options
