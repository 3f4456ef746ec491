"""Tables that say which rows were used and how they were coded."""

from collections.abc import Mapping

import pandas as pd

from bayesreg.design import Design
from bayesreg.design.columns import BLANK
from bayesreg.errors import listing
from bayesreg.model.base import TableBuilders


def value_table(rows: Mapping[str, object], title: str) -> pd.DataFrame:
    """Labelled values of mixed kinds."""
    table = pd.DataFrame({"Value": pd.Series(dict(rows), dtype=object)})
    table.attrs["title"] = title
    return table


def information(design: Design) -> dict[str, object]:
    """Its rows of Model Information."""
    roles = {"weight": "Weight Variable", "freq": "Frequency Variable", "se": "Standard Error Variable"}
    rows: dict[str, object] = {roles[role]: column for role, column in design.spec.roles.items()}
    return rows | {"Offset": " + ".join(offsets)} if (offsets := design.spec.formula.offsets) else rows


def tables(design: Design) -> TableBuilders:
    builders: TableBuilders = {"NObs": lambda: _observations(design)}
    return builders | {"ClassLevels": lambda: _class_levels(design)} if design.coding.levels else builders


def _observations(design: Design) -> pd.DataFrame:
    rows = {"Read": design.size + sum(design.dropped.values()), "Used": design.size}
    rows |= {f"Dropped: {reason}": count for reason, count in design.dropped.items()}
    if design.spec.freq is not None:
        rows["Sum of Frequencies Used"] = int(design.freq.sum())
    return value_table(rows, "Number of Observations")


def _class_levels(design: Design) -> pd.DataFrame:
    rows, references = {}, design.coding.references
    for factor, levels in design.coding.levels.items():
        shown = ["(blank)" if level == BLANK else level for level in levels]
        reference = shown[levels.index(references[factor])] if factor in references else "(none)"
        rows[factor] = len(levels), listing(shown, 20), str(reference)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["Levels", "Values", "Reference"]).rename_axis("Class")
    table.attrs["title"] = "Class Level Information"
    return table
