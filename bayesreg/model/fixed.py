"""The fixed effects: a design's columns as part of a linear predictor, for the fitted rows and for new ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesreg.design import Design, Rows
from bayesreg.model import existence
from bayesreg.runtime.arrays import Floats, Ints, Part, level_means
from bayesreg.targets.columns import Columns, triangle

_CHUNK = 8192
"""Rows to a product, so that no second copy of the matrix is made."""


class FixedCoefficients(NamedTuple):
    """How the first `size` numbers in a draw multiply the design's columns in `kept`."""

    size: int
    kept: Ints
    copies: int

    def predict(self, x: Floats, rows: Rows, part: Part) -> Floats:
        """By draw and row. With several predictors, there is a first axis for them."""
        beta = x[:, : self.size]
        if self.copies:
            beta = beta.reshape(len(beta), self.copies, -1).swapaxes(0, 1)
        return np.asarray(beta @ rows.matrix[part][:, self.kept].T + rows.offset[part])


@dataclass(frozen=True)
class FixedEffects:
    """`columns` and `count` have an entry for each row of the likelihood."""

    names: list[str]
    kept: Ints
    """The design's columns behind the coefficients."""
    listed: list[str]
    """The coefficients and the aliased columns, as the maximum likelihood table has them."""
    terms: dict[str, list[str]]
    """The names that each term, or any other name for several coefficients, stands for."""
    columns: Columns
    count: Floats
    """How many observations each row stands for."""
    raw_root: Floats
    """R with R'R = X'X."""
    collinear: tuple[str, ...] = ()
    """The coefficients whose columns are combinations of the others, so that only their priors identify them."""
    copies: int = 0
    """The predictors that have coefficients of their own for the same columns. 0 for just one predictor."""

    @classmethod
    def of(
        cls, design: Design, rows: Ints, count: Floats, absorbed: Ints | None = None, keep: Collection[str] = ()
    ) -> FixedEffects:
        """Without the columns that are combinations of earlier ones. Those in `keep` stay.

        Where there are more columns than observations, the others are then judged only among themselves.

        With `absorbed`, each of its levels has a baseline of its own, as strata do, so that there is no intercept.
        """
        patterns = design.pattern[rows]
        in_order = np.array_equal(patterns, np.arange(len(design.patterns)))
        matrix = design.patterns if in_order else design.patterns[patterns]
        wanted = np.array([absorbed is None or name != "Intercept" for name in design.names], bool)
        listed = [name for name, used in zip(design.names, wanted) if used]
        matrix = matrix if wanted.all() else matrix[:, wanted]
        share = count / count.sum()
        root = raw_root = triangle(matrix, share)
        if absorbed is not None:
            several = absorbed.min() < absorbed.max()
            means = level_means(matrix, absorbed) if several else matrix.mean(0)
            root = triangle(matrix - means, share)
        lengths = np.linalg.norm(raw_root, axis=0)
        used = independent = existence.independent_columns(root, lengths)
        if not independent[stays := np.isin(listed, list(keep))].all():
            used = stays | independent
            if len(listed) >= count.sum():
                used[~stays] = existence.independent_columns(triangle(root[:, ~stays]), lengths[~stays])
            # A ridge makes the root invertible. It sets only the coordinates that are sampled, and not the density.
            root = np.vstack([root, np.diag(np.where(lengths > 0, lengths, 1.0))[used & ~independent]])
        if not independent.all():
            matrix, root, raw_root = matrix[:, used], triangle(root[:, used]), triangle(raw_root[:, used])
        kept = np.flatnonzero(wanted)[used]
        return cls(
            names=[design.names[j] for j in kept],
            kept=kept,
            listed=listed,
            terms=design.coding.terms,
            columns=Columns(matrix, design.offset[rows], root, np.zeros(len(root), bool)),
            count=count,
            raw_root=raw_root * np.sqrt(count.sum()),
            collinear=tuple(name for name, dependent in zip(listed, used & ~independent) if dependent),
        )

    @property
    def aliased(self) -> list[str]:
        """The columns that were left out."""
        names = set(self.names)
        return [name for name in self.listed if name not in names]

    @property
    def coefficients(self) -> FixedCoefficients:
        return FixedCoefficients(len(self.names), self.kept, self.copies)

    def repeated(self, suffixes: Sequence[object]) -> FixedEffects:
        """The effects of several predictors, which lie end to end. Each has its suffix on its coefficients' names."""

        def each(names: list[str]) -> list[str]:
            return [f"{name}_{suffix}" for suffix in suffixes for name in names]

        k, columns = len(suffixes), self.columns
        matrix, root, raw_root = (linalg.block_diag(*[a] * k) for a in (columns.matrix, columns.root, self.raw_root))
        return replace(
            self,
            names=each(self.names),
            listed=each(self.listed),
            terms={term: each(names) for term, names in ({name: [name] for name in self.listed} | self.terms).items()},
            columns=Columns(matrix, np.tile(columns.offset, k), root, np.zeros(len(root), bool)),
            count=np.tile(self.count, k),
            raw_root=raw_root,
            copies=k,
        )

    def eta(self, beta: Floats) -> Floats:
        """The likelihood's predictors at one set of coefficients."""
        return self.columns.offset + self.columns.matrix @ beta

    def project(self, eta: Floats, weights: Floats | None = None) -> Floats:
        """The coefficients whose predictors are nearest to these, by weighted least squares."""
        columns, weights = self.columns, self.count if weights is None else weights
        to_unit = np.linalg.inv(columns.root)
        basis = (columns.matrix @ to_unit).T if len(columns.direct) else columns.basis
        gram, total = np.zeros_like(to_unit), basis @ (weights * (eta - columns.offset))
        for start in range(0, len(eta), _CHUNK):
            part = basis[:, start : start + _CHUNK]
            gram += (part * weights[start : start + _CHUNK]) @ part.T
        return np.asarray(to_unit @ np.linalg.lstsq(gram, total)[0])

    def no_effects(self, eta: float) -> Floats:
        """The coefficients that come nearest to adding one constant to the offset, for an average predictor `eta`."""
        offset = self.columns.offset
        constant = eta - np.average(offset, weights=self.count)
        beta = self.project(constant + offset)
        return np.where(np.abs(beta) * np.linalg.norm(self.columns.root, axis=0) > 1e-12 * abs(constant), beta, 0.0)

    def keeps_within(self, beta: Floats, limits: tuple[float, float]) -> bool:
        """Whether every predictor is strictly between the limits."""
        eta = self.eta(beta)
        return bool(((eta > limits[0]) & (eta < limits[1])).all())
