"""The formula language: responses, offsets, strata and groups around formulaic's right side."""

import ast
import functools
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import formulaic

from bayesreg.design.expressions import Name, inside, names_in, parts, plain_name, split, with_names, with_stand_ins
from bayesreg.errors import ModelError
from bayesreg.runtime import limits


@dataclass(frozen=True)
class Left:
    """The left side. `parts` maps roles to expressions, and the roles depend on `kind`:

    plain: y. ratio: events, trials. survival: stop, status and perhaps start. interval: lower, upper.
    """

    text: str
    kind: str
    parts: dict[str, str]
    censored: tuple[Any, ...] | None = None


class Source(NamedTuple):
    """Where a factor's values come from: the column of that name, or the Python expression."""

    expr: str
    is_column: bool

    @property
    def names(self) -> tuple[Name, ...]:
        return (Name(self.expr, "column"),) if self.is_column else names_in(self.expr)


class Term(NamedTuple):
    """A product of factors and of a number, as in 2:x."""

    name: str
    factors: tuple[Source, ...]
    scale: float

    def __str__(self) -> str:
        return self.name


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
        found = [name for text in self.right_sides for source in sources(text) for name in source.names]
        found += [name for text in (*self.offsets, *self.strata) for name in names_in(text)]
        found += [Name(column, "column") for group in self.groups for column in group.columns]
        return tuple(dict.fromkeys(found))

    @property
    def right_sides(self) -> tuple[str, ...]:
        """The fixed terms, and the effects of each random term."""
        return (self.fixed, *(group.effects for group in self.groups))

    @functools.cached_property
    def right_expressions(self) -> tuple[str, ...]:
        """All that is evaluated as Python to the right of the ~."""
        found = [source.expr for text in self.right_sides for source in sources(text) if not source.is_column]
        return tuple(dict.fromkeys([*found, *(t for t in (*self.offsets, *self.strata) if not plain_name(t))]))

    @functools.cached_property
    def expressions(self) -> tuple[str, ...]:
        """All that is evaluated as Python."""
        return (*(text for text in self.left.parts.values() if not plain_name(text)), *self.right_expressions)

    @functools.cached_property
    def computed_from(self) -> frozenset[str]:
        """The names that an expression computes with. C(g) only labels its column."""
        found: set[str] = set()
        for text in self.expressions:
            if not plain_name(parts(inside(text, "C") or "", ",")[0]):
                found |= {name.text for name in names_in(text) if name.role != "function"}
        return frozenset(found)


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


def terms(text: str) -> tuple[Term, ...]:
    """The terms of a right side, as formulaic expands and orders them."""
    return _expanded(text)[0]


def sources(text: str) -> tuple[Source, ...]:
    """The factors of a right side, in the order of their first terms."""
    return _expanded(text)[1]


@functools.lru_cache(maxsize=256)
def _expanded(text: str) -> tuple[tuple[Term, ...], tuple[Source, ...]]:
    quoted: dict[str, str] = {}
    prepared, _ = _prepared(text, quoted)
    try:
        parsed = formulaic.Formula(prepared)
    except Exception as error:
        raise ModelError(f"Cannot read the terms {text!r:.200}: {str(error).splitlines()[0]}") from error
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ModelError(f"Cannot read the terms {text!r}. Write a random effect in brackets, as (1 | group).")
    found, factors = [], dict[str, Source]()
    for term in parsed:
        scale, own = 1.0, []
        for factor in term.factors:
            if factor.eval_method.value == "literal":
                scale *= float(factor.expr)
                continue
            source = Source(with_names(factor.expr, quoted), factor.eval_method.value == "lookup")
            if factors.setdefault(source.expr, source) != source:
                raise ModelError(f"{source.expr} is both a column's name and an expression. Rename the column.")
            own.append(source)
        found.append(Term(with_names(str(term), quoted) if own else "Intercept", tuple(own), scale))
    if re.search(r"(?<![\w`])`1`", text) or [term.name for term in found].count("Intercept") > 1:
        raise ModelError("A column named 1 or Intercept would be taken for the intercept. Rename it.")
    return tuple(found), tuple(factors.values())


def _prepared(text: str, quoted: dict[str, str]) -> tuple[str, int]:
    """The terms as formulaic can take them, and a bound on their number that is found without expanding them.

    A power is written as a product, whose repeats formulaic drops at each step and not only at the end. A quoted name
    inside a function gets a stand-in, which is added to `quoted`.
    """
    for separators in (("+", "-"), ("*",), ("/",), (":",), ("**", "^")):
        signs, pieces = zip(*split(text, *separators))
        if len(pieces) == 1:
            continue
        texts, counts = zip(*(_prepared(piece, quoted) for piece in pieces))
        prepared = "".join(sign + piece for sign, piece in zip(signs, texts))
        if "**" in separators:
            power = int(pieces[1]) if pieces[1].isdecimal() else 1
            if power > 1 and plain_name(pieces[0]):
                raise ModelError(
                    f"In a formula {text} crosses {pieces[0]} with itself. For a power write I({pieces[0]}**{power})."
                )
            if len(pieces) > 2:
                raise ModelError(f"Cannot read {text}. Write one power, as in (a + b + c)**2.")
            order = min(power, counts[0], int(math.log2(limits.FORMULA_TERMS)) + 1)
            count = sum(math.comb(counts[0], k) for k in range(1, order + 1))
            if power > 1:
                prepared = f"({':'.join([texts[0]] * order)})"
        elif "*" in separators:
            count = math.prod(1 + count for count in counts) - 1
        else:
            count = math.prod(counts) if ":" in separators else sum(counts)
        if count > limits.FORMULA_TERMS:
            raise ModelError(
                f"The formula expands to more than {limits.FORMULA_TERMS:,} terms. Name the interactions that you "
                "need, or limit their order, as in (a + b + c)**2."
            )
        return prepared, count
    if bracketed := inside(text):
        prepared, count = _prepared(bracketed, quoted)
        return f"({prepared})", count
    if plain_name(text) or not text.endswith((")", "}", "]")) or "%in%" in text:
        return text, 1
    return with_stand_ins(text, quoted), 1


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
