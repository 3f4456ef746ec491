"""A design's columns as a linear predictor: aliasing, the predictor's walls, and new rows."""

import numpy as np
import pandas as pd

from bayesreg.design import Design, Rows
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.model import existence
from bayesreg.model.base import Model
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.targets.columns import Columns, triangle


class Linear(Model):
    """A model whose coefficients are the columns of a design."""

    absorbed: Ints | None = None

    def __init__(self, design: Design, notes: Notes) -> None:
        self.design, self.notes, self.size = design, notes, design.size

    def use_rows(self, rows: Ints, count: Floats, absorbed: Ints | None = None) -> None:
        """Set up the columns, leaving out the aliased.

        `rows` gives the design row behind each likelihood row, and `count` how many observations it stands for. With
        `absorbed`, each of its levels has a baseline of its own, as strata do, so that there is no intercept.
        """
        design = self.design
        self.rows, self.count, self.absorbed = rows, count, absorbed
        patterns = design.pattern[rows]
        same = len(patterns) == len(design.patterns) and (patterns == np.arange(len(patterns))).all()
        matrix = design.patterns if same else design.patterns[patterns]
        wanted = np.array([absorbed is None or name != "Intercept" for name in design.names], bool)
        matrix = matrix if wanted.all() else matrix[:, wanted]
        share = count / count.sum()
        root = raw_root = triangle(matrix, share)
        if absorbed is not None:
            several = absorbed.min() < absorbed.max()
            means = pd.DataFrame(matrix).groupby(absorbed).transform("mean").to_numpy() if several else matrix.mean(0)
            root = triangle(matrix - means, share)
        keep = existence.independent_columns(root, np.linalg.norm(raw_root, axis=0))
        self.listed = [name for name, used in zip(design.names, wanted) if used]
        """The coefficients in the maximum likelihood table, aliased or not."""
        self.kept = np.flatnonzero(wanted)[keep]
        """The coefficients' columns in the design."""
        self.coefficients = [design.names[j] for j in self.kept]
        self.aliased = [name for name, kept in zip(self.listed, keep) if not kept]
        if self.aliased:
            matrix, root, raw_root = matrix[:, keep], triangle(root[:, keep]), triangle(raw_root[:, keep])
            self.notes.add(
                f"Aliased, and left out with DF 0: {listing(self.aliased)}. In the rows used, each is "
                f"{'constant or ' * (absorbed is not None)}a combination of the columns before it."
            )
        self.raw_root = raw_root * np.sqrt(count.sum())
        """R with R'R = X'X."""
        self.columns = Columns(matrix, design.offset[rows], root, np.zeros(len(root), bool))

    def project(self, eta: Floats, weights: Floats | None = None) -> Floats:
        """The coefficients whose predictors are nearest to these, by weighted least squares."""
        to_unit = np.linalg.inv(self.columns.root)
        basis = self.columns.basis if not len(self.columns.direct) else (self.columns.matrix @ to_unit).T
        weights, target = self.count if weights is None else weights, eta - self.columns.offset
        gram, total = np.zeros_like(to_unit), basis @ (weights * target)
        for start in range(0, len(eta), 8192):
            part = basis[:, start : start + 8192]
            gram += (part * weights[start : start + 8192]) @ part.T
        return np.asarray(to_unit @ np.linalg.lstsq(gram, total)[0])

    def within(self, x: Floats, bounds: Floats) -> Floats:
        x, p, walls = super().within(x, bounds), len(self.coefficients), self.likelihood.walls
        if self.likelihood.walled and not self.allows(x[:p]):
            x[:p] = existence.interior_point(self.columns.matrix, self.columns.offset, walls, bounds[:, :p], self.unit)
        return x

    def allows(self, beta: Floats) -> bool:
        """Whether every predictor is between the likelihood's walls."""
        eta, (lower, upper) = self.columns.offset + self.columns.matrix @ beta, self.likelihood.walls
        return bool(((eta > lower) & (eta < upper)).all())

    # Predictions. `part` is a slice of the rows, and results have a row per draw and a column per data row.

    def linear_predictor(self, x: Floats, rows: Rows, part: slice, effects: str = "fitted", seed: int = 0) -> Floats:
        """`effects` and `seed` are for models with groups."""
        return np.asarray(x[:, : len(self.kept)] @ rows.matrix[part][:, self.kept].T + rows.offset[part])

    def mean(self, eta: Floats, x: Floats) -> Floats:
        raise ModelError("This model does not define the mean of its response. Use kind='link'.")

    def simulate(self, eta: Floats, x: Floats, rows: Rows, part: slice, rng: np.random.Generator) -> Floats:
        """New responses."""
        raise ModelError("This model does not define the distribution of a new response.")

    def pointwise(self, eta: Floats, x: Floats, part: slice) -> Floats:
        """The log density of one observation in each of these design rows, for the response as the formula gives it."""
        raise ModelError("This model's likelihood is not a product over rows, so it has no pointwise terms.")
