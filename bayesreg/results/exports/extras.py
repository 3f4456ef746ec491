"""What the user adds to a report."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, BinaryIO, Protocol, runtime_checkable

import pandas as pd

from bayesreg.errors import ModelError
from bayesreg.io.tables import PandasConvertible, as_frame
from bayesreg.posterior.queries import MonteCarlo


@runtime_checkable
class Figure(Protocol):
    """A matplotlib figure, or a grid of seaborn's."""

    def savefig(self, file: BinaryIO, /, **options: Any) -> None: ...


@runtime_checkable
class _PartOfFigure(Protocol):
    """Axes, such as those that pandas' `plot` returns."""

    def get_figure(self) -> Figure: ...


type Extra = pd.DataFrame | Figure | str


def extra_items(extra: Mapping[str, object] | None) -> dict[str, Extra]:
    """By title: a frame that bears that title, a matplotlib figure, or text."""
    if not isinstance(extra, Mapping | None):
        raise ModelError(f"extra= takes a dict of titles and tables or figures, not a {type(extra).__name__}.")
    return {str(title): _item(str(title), item) for title, item in (extra or {}).items()}


def _item(title: str, item: object) -> Extra:
    match item:
        case str():
            return item
        case MonteCarlo():
            return repr(item)
        case Real():
            return str(item)
        case pd.Series():
            return _item(title, item.to_frame("Value" if item.name is None else item.name))
        case pd.DataFrame() | PandasConvertible():
            table = as_frame(item).copy(deep=False)
            table.attrs = {"title": title, "note": str(table.attrs.get("note", ""))}
            return table
        case Figure():
            return item
        case _PartOfFigure():
            return item.get_figure()
    raise ModelError(f"The extra {title!r} is a {type(item).__name__}, not a table, a figure, a number or text.")
