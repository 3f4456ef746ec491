"""The formula language: responses, offsets, strata and groups around formulaic's right side."""

import ast
import functools
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import formulaic

from .. import limits
from ..errors import ModelError
from .expressions import Name, inside, names_in, parts, plain_name, split


@dataclass(frozen=True)
class Left:
    """The left side. `parts` maps roles to expressions, and the roles depend on `kind`:

    plain: y. ratio: events, trials. survival: stop, status and perhaps start. interval: lower, upper.
    """

    text: str
    kind: str
    parts: dict[str, str]
    censored: tuple[Any, ...] | None = None


class GroupTerm(NamedTuple):
    """`(effects | a:b)`: the formula of the effects, and the columns whose combinations are the groups."""

    effects: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    left: Left
    fixed: str
    offsets: tuple[str, ...]
    strata: tuple[str, ...]
    groups: tuple[GroupTerm, ...]

    @functools.cached_property
    def left_names(self) -> tuple[Name, ...]:
        return tuple(name for part in self.left.parts.values() for name in names_in(part))

    @functools.cached_property
    def right_names(self) -> tuple[Name, ...]:
        found = [name for text in (self.fixed, *(group.effects for group in self.groups)) for name in term_names(text)]
        found += [name for text in (*self.offsets, *self.strata) for name in names_in(text)]
        found += [Name(column, "column") for group in self.groups for column in group.columns]
        return tuple(dict.fromkeys(found))


@functools.lru_cache(maxsize=256)
def parse(text: str, others: tuple[str, ...] = ()) -> Formula:
    """Read a formula. A term `.` stands for those of `others` that the formula does not otherwise use."""
    sides = parts(text, "~")
    if len(sides) != 2 or not all(sides):
        raise ModelError(f"A formula has the form 'response ~ terms', such as 'y ~ x' or 'y ~ 1', not {text!r}.")
    left = _left(sides[0])
    fixed: list[tuple[str, str]] = []
    offsets: list[str] = []
    strata: list[str] = []
    groups: list[GroupTerm] = []
    for position, (sign, term) in enumerate(split(sides[1], "+", "-")):
        if not term and position:
            raise ModelError(f"A term is missing after a {sign!r} in {text!r}.")
        if sign != "-" and (offset := inside(term, "offset")):
            offsets.append(offset)
        elif sign != "-" and (stratum := inside(term, "strata")):
            strata += parts(stratum, ",")
        elif sign != "-" and len(parts(inside(term) or "", "|")) > 1:
            groups += _groups(term)
        elif re.search(r"(?<![\w.`])(offset|strata)\s*\(", term) or len(parts(term, "|")) > 1:
            raise ModelError(f"offset(), strata() and (x | group) must each be added as a term of its own: {term!r}.")
        elif term:
            fixed.append((sign or "+", term))
    taken = {name.text for part in (*left.parts.values(), *offsets, *strata) for name in names_in(part)}
    taken |= {column for group in groups for column in group.columns}
    rest = " + ".join(f"`{name}`" for name in others if name not in taken) or "1"
    right = " ".join(f"{sign} {_with_dot(term, f'({rest})')}" for sign, term in fixed).removeprefix("+ ")
    return Formula(left, right or "1", tuple(offsets), tuple(strata), tuple(dict.fromkeys(groups)))


def has_dot(text: str) -> bool:
    right = parts(text, "~")[-1]
    return _with_dot(right, "") != _with_dot(right, ".")


def _with_dot(text: str, rest: str) -> str:
    """The terms with `rest` for each dot that stands as a term, as in `.`, `.**2` and `a:(. - b)`."""
    if text == ".":
        return rest
    if "." not in text:
        return text
    if len(pieces := split(text, "+", "-", "*", "/", ":", "**", "^")) > 1:
        return " ".join(f"{sign} {_with_dot(piece, rest)}" for sign, piece in pieces).strip()
    return f"({_with_dot(bracketed, rest)})" if (bracketed := inside(text)) else text


@functools.lru_cache(maxsize=256)
def terms(text: str) -> Any:
    """formulaic's terms for a right side."""
    if _most_terms(text) > limits.FORMULA_TERMS:
        raise ModelError(
            f"The formula expands to more than {limits.FORMULA_TERMS:,} terms. Name the interactions that you need, "
            "or limit their order, as in (a + b + c)**2."
        )
    try:
        parsed = formulaic.Formula(text)
    except Exception as error:
        raise ModelError(f"Cannot read the terms {text!r}: {str(error).splitlines()[0]}") from error
    if re.search(r"(?<![\w`])`1`", text) or (
        isinstance(parsed, formulaic.SimpleFormula) and {"1", "Intercept"} <= set(map(str, parsed))
    ):
        raise ModelError("A column named 1 or Intercept would be taken for the intercept. Rename it.")
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ModelError(f"Cannot read the terms {text!r}. Write a random effect in brackets, as (1 | group).")
    return parsed


@functools.lru_cache(maxsize=256)
def term_names(text: str) -> tuple[Name, ...]:
    found: list[Name] = []
    for factor in dict.fromkeys(factor for term in terms(text) for factor in term.factors):
        if factor.eval_method.value == "lookup":
            found.append(Name(factor.expr, "column"))
        elif factor.eval_method.value == "python":
            found += names_in(factor.expr)
    return tuple(dict.fromkeys(found))


def _most_terms(text: str) -> int:
    """A bound on the number of terms, found without expanding them."""
    for separators in (("+", "-"), ("*",), ("/",), (":",), ("**", "^")):
        pieces = parts(text, *separators)
        if len(pieces) == 1:
            continue
        counts = [_most_terms(piece) for piece in pieces]
        if "**" in separators:
            power = int(pieces[1]) if pieces[1].isdecimal() else 1
            if power > 1 and len(parts(inside(pieces[0]) or "", "+", "*")) == 1 and plain_name(pieces[0]):
                raise ModelError(
                    f"In a formula {text} crosses {pieces[0]} with itself. For a power write I({pieces[0]}**{power})."
                )
            return counts[0] ** min(power, 64) // 10 + counts[0]  # formulaic forms every ordered product first.
        if "*" in separators:
            return math.prod(1 + count for count in counts) - 1
        return math.prod(counts) if ":" in separators else sum(counts)
    bracketed = inside(text)
    return _most_terms(bracketed) if bracketed else 1


def _groups(term: str) -> list[GroupTerm]:
    effects, *factors = parts(inside(term) or "", "|")
    levels = [[plain_name(name) for name in parts(level, ":")] for level in parts(factors[-1], "/")]
    if len(factors) > 1:
        raise ModelError(f"Write {term} with one bar. For uncorrelated effects use (1 | g) + (0 + x | g).")
    if not effects or not all(name for level in levels for name in level):
        raise ModelError(f"Cannot read {term}. After the bar comes a column, as in (1 | g), (1 | a/b) or (1 | a:b).")
    return [
        GroupTerm(effects, tuple(str(name) for level in levels[: depth + 1] for name in level))
        for depth in range(len(levels))
    ]


def _left(text: str) -> Left:
    if (arguments := inside(text, "Surv")) is not None:
        given = parts(arguments, ",")
        named = [match[1] for argument in given if (match := re.fullmatch(r"censored\s*=(.*)", argument))]
        times = [argument for argument in given if not re.match(r"\w+\s*=(?!=)", argument)]
        if len(times) + len(named) != len(given) or len(times) not in (2, 3):
            raise ModelError(
                f"Cannot read {text}. Write Surv(time, event), Surv(start, stop, event) or "
                "Surv(time, status, censored=value)."
            )
        return _survival(text, times, named[0] if named else None)
    if (arguments := inside(text, "Interval")) is not None:
        if len(parts(arguments, ",")) != 2:
            raise ModelError(f"Cannot read {text}. Write Interval(lower, upper).")
        return Left(text, "interval", dict(zip(("lower", "upper"), parts(arguments, ","))))
    if inside(text, "cbind") is not None:
        raise ModelError(f"Write {text} as events/trials, such as r/n or r/(r + s).")
    product = parts(text, "*")
    status = re.fullmatch(r"(`[^`]+`|\w+)\s*\((.*)\)", product[-1]) if len(product) == 2 else None
    if status and _literals(status[2]) is not None:
        return _survival(text, [*parts(inside(product[0]) or product[0], ","), status[1]], status[2])
    if len(ratio := parts(text, "/")) == 2 and len(parts(text, "+", "-", "*")) == 1:
        return Left(text, "ratio", dict(zip(("events", "trials"), ratio)))
    return Left(text, "plain", {"y": text})


def _survival(text: str, expressions: list[str], censored: str | None) -> Left:
    values = None if censored is None else _literals(censored)
    if (censored is not None and values is None) or len(expressions) > 3:
        raise ModelError(f"Cannot read {text}. The censored values are numbers or quoted text, such as 0 or 'alive'.")
    return Left(text, "survival", dict(zip(("start", "stop", "status")[-len(expressions) :], expressions)), values)


def _literals(text: str) -> tuple[Any, ...] | None:
    """The values in "0", "0, 2", "[0, 2]" or SAS's "0 2"."""
    try:
        value = ast.literal_eval(re.sub(r"(?<=\d) +(?=\d)", ",", text.strip()))
    except ValueError, SyntaxError:
        return None
    return tuple(value) if isinstance(value, tuple | list | set) else (value,)
