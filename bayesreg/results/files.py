"""What a fit adds to exports, and what a data file adds to its report."""

from typing import Any

import pandas as pd

from bayesreg.posterior.tables import Builder
from bayesreg.results.core import Fitted
lazy from bayesreg.inference.compare.pointwise import per_observation


class FileMethods(Fitted):
    def _per_observation(self) -> Any:
        return per_observation(self.posterior)

    def _builders(self) -> dict[str, Builder]:
        """The table of variable labels follows the counts of observations."""
        builders = super()._builders()
        data = self.request.spec.data if self.request else None
        if data is None or not data.attrs.get("labels", {}).keys() & set(data.columns):
            return builders
        first = {name: builders[name] for name in ("ModelInfo", "NObs") if name in builders}
        return first | {"Variables": lambda: _labels(data)} | builders


def _labels(data: pd.DataFrame) -> pd.DataFrame:
    labels = data.attrs["labels"]
    names = pd.Index([name for name in data.columns if name in labels], name="Variable")
    table = pd.DataFrame({"Label": [str(labels[name]) for name in names]}, names)
    table.attrs["title"] = "Variable Labels"
    return table
