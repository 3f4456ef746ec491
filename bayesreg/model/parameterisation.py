"""A parameter's definition, by which a borrowed prior is refused unless it is for the same quantity here.

The definition has two parts: the parameterisation (link, event, reference levels, centres, offsets), and the covariates
that the parameter is adjusted for. An intercept or a baseline hazard holds every covariate at zero, and any other
coefficient those that it interacts with.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np

from bayesreg.design import Design
from bayesreg.design.expressions import evaluate, inside, names_in, parts, plain_name
from bayesreg.design.factors import factor_columns
from bayesreg.errors import ModelError, Notes
from bayesreg.model.likelihood import HasComponents, Likelihood
from bayesreg.model.links import LINKS
from bayesreg.options import Options
from bayesreg.priors.borrowed import BorrowedBeta, borrowed_parts, for_groups, prior_parts

_CENTRED = 0.1
"""The most SDs that a centred covariate's mean is from 0: the usual bound on a negligible standardised difference."""
_SCALE, _REFERENCE, _EVENT, _DEFINITION = "scale of the predictor", "reference level of", "event", "definition of"
_REMEDIES = {
    _REFERENCE: "Set ref=.",
    _EVENT: "Set event=, or code the response alike in both.",
    _DEFINITION: "Compute the column yourself, with the same centre, scale or knots in both.",
}
_YES_OR_NO = dict.fromkeys(("1", "1.0", "true", "y", "yes"), "1 (yes)")
_YES_OR_NO |= dict.fromkeys(("0", "0.0", "false", "n", "no"), "0 (no)")


class Covariate(StrEnum):
    """Who it is that has a covariate at zero."""

    INDICATOR = "indicator"
    """The reference level of a factor or a 0/1 column."""
    CENTRED = "centred"
    """The average row."""
    UNCENTRED = "uncentred"


def group_key(name: str) -> str:
    """`a:b` and `b:a` are one grouping factor."""
    return ":".join(sorted(name.split(":")))


def adapted(design: Design, options: Options) -> Options:
    """The options, with each borrowed prior in the form for this design's grouping factors."""
    groups = {group_key(group.name) for group in design.groups}
    return replace(options, **{option: for_groups(given, groups) for option, given in _borrowing(options).items()})


def _borrowing(options: Options) -> dict[str, Any]:
    """The options that may hold a borrowed prior."""
    return {"coeffprior": options.coeffprior, "hazardprior": options.hazardprior, "prior": options.prior}


def check_borrowed(
    likelihood: Likelihood, coefficients: Sequence[str], known: Sequence[str], options: Options, notes: Notes
) -> None:
    """Refuse a borrowed prior whose parameters were defined otherwise in the fit that it came from."""
    design = likelihood.design
    for option, given in _borrowing(options).items():
        for prior in borrowed_parts(given):
            names = [name for name in prior.names or () if name in known and name in prior.adjusted_for]
            _check_parameterisation(option, prior.meaning, definitions(likelihood, prior.names or []))
            _check_covariates(design, option, {name: prior.adjusted_for[name] for name in names}, notes)
        for name, entry in given.items() if isinstance(given, Mapping) else [(None, given)]:
            if any(isinstance(part, BorrowedBeta) for part in prior_parts(entry)):
                _check_proportion(likelihood, option, coefficients if name is None else [name])
                _check_covariates(design, option, {"Intercept": {}}, notes)


def _check_proportion(likelihood: Likelihood, option: str, names: Sequence[str]) -> None:
    if list(names) != ["Intercept"] or likelihood.distribution.link is not LINKS["identity"]:
        raise ModelError(
            f"The borrowed {option} is for a probability, so it suits only proportion() and the Intercept under an "
            "identity link. Fit the earlier data with fit('r/n ~ 1', family='binomial'), and borrow from that."
        )


def _check_parameterisation(option: str, earlier: Mapping[str, str], current: Mapping[str, str]) -> None:
    for setting, value in current.items():
        if earlier.get(setting, value) != value:
            remedies = [remedy for start, remedy in _REMEDIES.items() if setting.startswith(start)]
            raise ModelError(
                f"The borrowed {option} does not fit this model: the {setting} was {earlier[setting]} in the earlier "
                f"fit, and is {value} here. {remedies[0] if remedies else 'Make it the same in both fits.'}"
            )


def _check_covariates(design: Design, option: str, earlier: Mapping[str, Mapping[str, str]], notes: Notes) -> None:
    coding = design.coding
    by_default = {_label(design, factor): factor for factor in coding.levels if factor not in coding.chosen}
    for name, current in adjusted_for(design, list(earlier)).items():
        added = [covariate for covariate in current if covariate not in earlier[name]]
        start = f"The borrowed {option} does not fit this model: {name}"
        for covariate, kind in earlier[name].items():
            recoded = any(set(factor_columns(covariate)) & set(factor_columns(other)) for other in added)
            if covariate not in current and (kind != Covariate.CENTRED or recoded):
                zero = "its reference level" if kind == Covariate.INDICATOR else "0"
                raise ModelError(
                    f"{start} was for {covariate} at {zero} in the earlier fit, and is not here. Write {covariate} "
                    "alike in both formulas, or leave it out of both."
                )
        for covariate in added:
            if current[covariate] == Covariate.UNCENTRED:
                raise ModelError(
                    f"{start} is for {covariate} at 0 here, and was not in the earlier fit. Centre a number, as in "
                    f"center({covariate}); give a factor a reference level; or put it in both fits."
                )
            if covariate in by_default and (reference := _reference(design, by_default[covariate])) is not None:
                notes.add(
                    f"The borrowed {option} is taken to describe {reference!r}, which is the {_REFERENCE} {covariate} "
                    "only by default. Set ref= to confirm or change that."
                )


def adjusted_for(design: Design, names: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each parameter, the covariates that it holds at zero, each with its kind of `Covariate`."""
    held = {name: factors for name, (_, factors) in _factors(design, names).items()}
    kinds = {factor: _kind(design, factor).value for factor in set().union(*held.values())}
    return {name: {_label(design, f): kinds[f] for f in sorted(factors)} for name, factors in held.items()}


def definitions(likelihood: Likelihood, names: Sequence[str]) -> dict[str, str]:
    """The parameterisation behind these parameters, in words. Two fits must agree on each setting that both have."""
    design, factors = likelihood.design, _factors(likelihood.design, names)
    own, held = (set().union(*(pair[k] for pair in factors.values())) for k in (0, 1))
    has_baseline = any(not own_factors for own_factors, _ in factors.values())
    settings = {_SCALE: likelihood.distribution.scale} | likelihood.definitions(names, has_baseline)
    settings |= _response(design, time_matters=has_baseline or likelihood.hazard_sign < 0)
    for factor in sorted(own | held):
        if factor in held or not plain_name(inside(factor, "center") or ""):  # A slope is the same about any centre.
            settings |= _coding(design, factor)
    columns = {column for factor in own for column in _columns(design, factor)}
    offsets = [text for text in design.spec.formula.offsets if has_baseline or columns & set(_columns(design, text))]
    settings["offset"] = " + ".join(sorted(_plain_text(design, text) for text in offsets)) or "absent"
    if has_baseline:
        settings["stratification"] = design.strata.name if design.strata else "absent"
        settings["baseline"] = (
            "that of one component" if isinstance(likelihood, HasComponents) else "that of the whole response"
        )
    return settings


def _factors(design: Design, names: Sequence[str]) -> dict[str, tuple[set[str], set[str]]]:
    """For each parameter, the factors whose effect it is (a baseline has none), and those that it holds at zero."""
    coding = design.coding
    term_of = {name: term for term, coefficients in coding.terms.items() for name in coefficients}
    terms = [set(factors) for factors in coding.factors.values()]
    columns = {factor: set(_columns(design, factor)) for factor in set().union(*terms)}
    by_term = {}
    for term in {term_of.get(name, "") for name in names}:
        factors = set(coding.factors.get(term, ()))
        own = {factor for factor in factors if not _has_every_level(design, factor, term)}
        read = set().union(*(columns[factor] for factor in own))
        held = set().union(*(other for other in terms if own <= other))
        held |= {factor for factor in columns if columns[factor] & read}  # As x**2 is to x.
        by_term[term] = own, held - factors
    return {name: by_term[term_of.get(name, "")] for name in names}


def _has_every_level(design: Design, factor: str, term: str) -> bool:
    """Whether the term has a coefficient for each level, as in `0 + g`, so that each is a baseline of its own."""
    levels, names = design.coding.levels.get(factor), design.coding.terms[term]
    return levels is not None and any(f":{factor}[{levels[0]}]:" in f":{name}:" for name in names)


def _columns(design: Design, expression: str) -> list[str]:
    if expression in design.columns:
        return [expression]
    return list(dict.fromkeys(name.text for name in names_in(expression) if name.text in design.columns))


def _label(design: Design, factor: str) -> str:
    """`g`, `C(g)` and `C(g, contrasts)` are one covariate."""
    arguments = inside(factor, "C")
    return (arguments and plain_name(parts(arguments, ",")[0])) or factor


def _reference(design: Design, factor: str) -> str | None:
    """The level that a factor's treatment contrasts compare with. None under any other coding."""
    names = f":{':'.join(design.coding.names)}:"
    left_out = [level for level in design.coding.levels[factor] if f":{factor}[T.{level}]:" not in names]
    return str(left_out[0]) if len(left_out) == 1 else None


def _kind(design: Design, factor: str) -> Covariate:
    coding = design.coding
    if factor in coding.levels:
        return Covariate.UNCENTRED if _reference(design, factor) is None else Covariate.INDICATOR
    if main := [term for term, factors in coding.factors.items() if factors == (factor,)]:
        values = design.patterns[:, [design.names.index(name) for name in coding.terms[main[0]]]][design.pattern]
    elif factor in design.columns:
        values = np.asarray(design.columns[factor], float)[:, None]
    else:
        return Covariate.CENTRED if inside(factor, "center") else Covariate.UNCENTRED
    if np.isin(values, (0, 1)).all() and not values.any(axis=1).all():
        return Covariate.INDICATOR
    for weights in (design.freq, None):  # A column may have been centred with the frequencies or without.
        if (np.abs(np.average(values, axis=0, weights=weights)) <= _CENTRED * values.std(axis=0)).all():
            return Covariate.CENTRED
    return Covariate.UNCENTRED


def _coding(design: Design, factor: str) -> dict[str, str]:
    """A factor's reference level or contrasts, and the centres, scales, knots and constants that it is made with."""
    settings, label = {}, _label(design, factor)
    if (levels := design.coding.levels.get(factor)) is not None:
        reference = _reference(design, factor)
        settings[f"{_REFERENCE} {label}"] = reference or f"none ({factor} with the levels {levels})"
    if factor not in design.columns and label == factor:
        settings[f"{_DEFINITION} {factor}"] = _plain_text(design, factor) + learnt_by(design, factor)
    return settings


def learnt_by(design: Design, factor: str) -> str:
    """What an expression takes from the data as a whole."""
    if state := design.coding.transform_state.get(factor):
        return " with " + ", ".join(f"{k} {_rounded(v)}" for call in state.values() for k, v in sorted(call.items()))
    if not _depends_on_other_rows(design, factor):
        return ""
    columns = [np.asarray(design.columns[name]) for name in _columns(design, factor)]
    moments = [[column.mean(), column.std()] for column in columns if column.dtype.kind == "f"]
    return f" on data with the mean and SD {_rounded(moments)}"


def _depends_on_other_rows(design: Design, factor: str) -> bool:
    """As I(x - x.mean()) and pd.qcut(x, 3) do, whose values change when a row is taken alone."""
    expression = parts(inside(factor, "C") or factor, ",")[0]
    scope, columns = design.spec.scope, {name: design.columns[name] for name in _columns(design, factor)}
    try:
        together = np.asarray(evaluate(expression, columns, design.size, scope, {}))
        for row in {int(together.argmin()), int(together.argmax())}:
            one = {name: values[row : row + 1] for name, values in columns.items()}
            alone = np.asarray(evaluate(expression, one, 1, scope, {}))[0]
            if alone != together[row] and not (together.dtype.kind == "f" and np.isclose(alone, together[row])):
                return True
    except ModelError, TypeError:  # It needs more rows than one, or is a basis whose knots are not known.
        return True
    return False


def _rounded(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_rounded, value))}]"
    return f"{round(value, 12) + 0.0:.8g}" if isinstance(value, float) else str(value)


def _plain_text(design: Design, expression: str) -> str:
    """An expression without its spelling (spaces, `np.`, an outer `I()`), and with the values of its constants."""
    scope = design.spec.scope
    constants = [f", {n.text} = {scope[n.text]!s}" for n in names_in(expression) if np.isscalar(scope.get(n.text))]
    return re.sub(r"\s|`|\b(np|numpy)\.", "", inside(expression, "I") or expression) + "".join(constants)


def _response(design: Design, time_matters: bool) -> dict[str, str]:
    """The response's transform and its event. A column that is only named differently counts as the same."""
    left, settings = design.left, {}
    if left.kind == "plain":
        event = str(1 if design.spec.event is None else design.spec.event)
        settings[_EVENT] = _YES_OR_NO.get(event.lower(), event)
    if left.kind == "survival":  # Another column has codes of its own, as CNSR and status do.
        status, censored = left.parts["status"], sorted(map(str, left.censored or (0,)))
        setting = f"censoring by {', '.join(_columns(design, status))}"
        settings[setting] = f"{_plain_text(design, status)} in ({', '.join(censored)})"
    role = {"plain": "y", "ratio": "events", "survival": "stop", "interval": "upper"}[left.kind]
    if role != "stop" or time_matters:
        text, columns = _plain_text(design, left.parts[role]), _columns(design, left.parts[role])
        if len(columns) == 1:
            column = re.escape(re.sub(r"\s", "", columns[0]))
            text = re.sub(rf"(?<!\w){column}(?![\w(])", "y", text)
        learnt = "" if plain_name(left.parts[role]) else learnt_by(design, left.parts[role])
        settings["form of the response"] = text + learnt
    return settings
