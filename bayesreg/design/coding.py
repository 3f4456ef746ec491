"""One right side, from its terms to a model matrix.

formulaic expands the terms, says which factors lose a column in each, and gives the contrasts. That is recorded here as
plain data, and the columns are multiplied out from the record.
"""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd

from bayesreg.design.columns import Level, References, as_numbers
from bayesreg.design.expressions import Context, States
from bayesreg.design.factors import Contrast, Factor, Values, check_width
from bayesreg.design.formula import Term, sources, terms
from bayesreg.errors import ModelError
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Floats, Ints, distinct_rows

type Block = tuple[tuple[str, bool], ...]
"""Factors whose columns are multiplied together, each with whether it is reduced. Most terms are one block."""

_CROSSED = int(math.log2(limits.COEFFICIENTS))
"""The most categorical factors in a term. With one more, its cells would be past the limit on coefficients."""
_CHUNK = 2**18
"""How many numbers of a block are multiplied out at once, so that no working copy is the size of the matrix."""


@dataclass(frozen=True)
class Coding:
    """How a right side turns columns into numbers."""

    text: str
    recorded: dict[str, Factor]
    """Each factor, by its expression."""

    @classmethod
    def learn(cls, text: str, context: Context, ref: References = None) -> tuple[Coding, dict[str, Values]]:
        """The coding that the fitted rows define, and each factor's values in them."""
        recorded, values = {}, {}
        for source in sources(text):
            recorded[source.expr], values[source.expr] = Factor.learn(source, context, ref)
        return cls(text, recorded), values

    def to_plain(self) -> dict[str, Any]:
        return {name: factor.to_plain() for name, factor in self.recorded.items()}

    @classmethod
    def from_plain(cls, text: str, plain: Mapping[str, Any]) -> Coding:
        """What is evaluated comes from `text` alone, so the plain data cannot bring code of their own."""
        return cls(text, {source.expr: Factor.from_plain(source, plain[source.expr]) for source in sources(text)})

    @functools.cached_property
    def factors(self) -> dict[str, tuple[str, ...]]:
        """Each term's factors, by their expressions. The intercept has none."""
        return _factors_by_term(self.text)

    @functools.cached_property
    def levels(self) -> dict[str, list[Level]]:
        """Each categorical factor's levels. The reference is first, unless the factor has contrasts of its own."""
        return {name: factor.levels for name, factor in self.recorded.items() if factor.levels is not None}

    @property
    def chosen(self) -> set[str]:
        """The factors whose reference the user set."""
        return {name for name, factor in self.recorded.items() if factor.chosen}

    @property
    def references(self) -> dict[str, Level]:
        """The level of each factor that has no coefficient, where one has none."""
        reduced = {name for blocks in self._blocks.values() for block in blocks for name, lost in block if lost}
        omitted = {name: self.recorded[name].contrast(True).omitted for name in self.levels if name in reduced}
        return {name: self.levels[name][position] for name, position in omitted.items() if position is not None}

    @property
    def reads(self) -> dict[str, list[str]]:
        """The names of the columns and constants in each factor."""
        return {n: [m.text for m in f.source.names if m.role != "function"] for n, f in self.recorded.items()}

    @property
    def transform_state(self) -> dict[str, States]:
        """What each factor's transforms learnt, as plain lists and numbers: {factor: {call: {name: value}}}."""
        return {name: factor.state for name, factor in self.recorded.items() if any(factor.state.values())}

    @functools.cached_property
    def terms(self) -> dict[str, list[str]]:
        """Each term's coefficients."""
        check_width(self._widths)
        return {term: [n for block in blocks for n in self._names(block)] for term, blocks in self._blocks.items()}

    @functools.cached_property
    def names(self) -> list[str]:
        return [name for names in self.terms.values() for name in names]

    def values(self, context: Context) -> dict[str, Values]:
        return {name: factor.values(context) for name, factor in self.recorded.items()}

    def patterns(self, values: Mapping[str, Values], labels: pd.Index) -> tuple[Floats, Ints]:
        """The model matrix of the distinct rows, and which of them each row has."""
        keys = (key for v in values.values() for key in ([v] if isinstance(v, pd.Categorical) else v))
        first, pattern = distinct_rows(keys, len(labels))
        if len(first) < len(labels):
            values = {name: v[first] if isinstance(v, pd.Categorical) else v[:, first] for name, v in values.items()}
            labels = labels[first]
        return self.matrix(values, labels), pattern

    def matrix(self, values: Mapping[str, Values], labels: pd.Index) -> Floats:
        check_width(self._widths, len(labels))
        columns, start = np.empty((len(self.names), len(labels))), 0
        for term in terms(self.text):
            for block in self._blocks[term.name]:
                stop = start + self._width(block)
                self._multiply(term, block, values, columns[start:stop])
                if len(block) > 1 and not np.isfinite(columns[start:stop]).all():
                    as_numbers(np.abs(columns[start:stop]).max(axis=0), term.name, labels)
                start = stop
        return columns.T

    def _multiply(self, term: Term, block: Block, values: Mapping[str, Values], out: Floats) -> None:
        """Fill `out` with every product of the factors' columns. The first factor's column changes fastest."""
        tables = []
        for (name, _), contrast in zip(block, self._contrasts(block)):
            value = values[name]
            if isinstance(value, pd.Categorical):
                tables.append((contrast.weights(len(value.categories)), value.codes))
            else:
                tables.append((contrast.chosen(value), None))
        step = _CHUNK // max(len(out), 1)
        for start in range(0, out.shape[1], step):
            rows = slice(start, start + step)
            product = np.full((1, min(step, out.shape[1] - start)), term.scale)
            for table, codes in tables:
                own = table[:, rows] if codes is None else table.take(codes[rows], axis=1)
                with np.errstate(over="ignore", invalid="ignore"):
                    product = (own[:, None] * product).reshape(-1, product.shape[1])
            out[:, rows] = product

    @functools.cached_property
    def _blocks(self) -> dict[str, tuple[Block, ...]]:
        return _blocks(self.text, frozenset(name for name, factor in self.recorded.items() if factor.reduced))

    @functools.cached_property
    def _widths(self) -> dict[str, int]:
        return {term: sum(map(self._width, blocks)) for term, blocks in self._blocks.items()}

    def _contrasts(self, block: Block) -> list[Contrast]:
        return [self.recorded[name].contrast(reduced) for name, reduced in block]

    def _width(self, block: Block) -> int:
        return math.prod(len(contrast.labels) for contrast in self._contrasts(block))

    def _names(self, block: Block) -> list[str]:
        each = [[name + label for label in c.labels] for (name, _), c in zip(block, self._contrasts(block))]
        return [":".join(chosen[::-1]) or "Intercept" for chosen in itertools.product(*each[::-1])]


def _factors_by_term(text: str) -> dict[str, tuple[str, ...]]:
    return {term.name: tuple(source.expr for source in term.factors) for term in terms(text)}


@functools.lru_cache(maxsize=256)
def _blocks(text: str, spanning: frozenset[str]) -> dict[str, tuple[Block, ...]]:
    """Each term's blocks, which depend only on which factors have columns that add up to the intercept.

    formulaic lays them out for two rows of stand-ins, once for each formula.
    """
    factors = _factors_by_term(text)
    if not spanning:
        return {term: (tuple((name, False) for name in own),) for term, own in factors.items()}
    if max(len(spanning.intersection(own)) for own in factors.values()) > _CROSSED:
        raise ModelError(f"A term crosses more than {_CROSSED} factors. Make their combinations one column.")
    stand_ins = {source.expr: f"f{j}" for j, source in enumerate(sources(text))}
    names = {stand_in: name for name, stand_in in stand_ins.items()}
    rows = {key: pd.Categorical([0, 1]) if name in spanning else np.zeros(2) for key, name in names.items()}
    formula = " + ".join(["0", *(":".join(map(stand_ins.__getitem__, own)) or "1" for own in factors.values())])
    structure = formulaic.model_matrix(formula, pd.DataFrame(rows), output="numpy", context={}).model_spec.structure
    return {
        term: tuple(tuple((names[f.factor.expr], f.reduced) for f in block.factors) for block in row.scoped_terms)
        for term, row in zip(factors, structure, strict=True)
    }
