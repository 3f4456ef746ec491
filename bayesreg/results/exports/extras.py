"""What the user adds to a report."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import pandas as pd

from bayesreg.errors import ModelError
from bayesreg.io.tables import as_frame


def extra_items(extra: Mapping[str, Any] | None) -> dict[str, Any]:
    """By title: a frame that bears that title, a matplotlib figure, or text."""
    if not isinstance(extra, Mapping | None):
        raise ModelError(f"extra= takes a dict of titles and tables or figures, not a {type(extra).__name__}.")
    return {str(title): _item(str(title), item) for title, item in (extra or {}).items()}


def _item(title: str, item: Any) -> Any:
    if isinstance(item, str) or hasattr(item, "savefig"):
        return item
    if isinstance(item, Real):
        return repr(item) if hasattr(item, "mcse") else str(item)
    if isinstance(item, pd.Series):
        item = item.to_frame("Value" if item.name is None else item.name)
    elif hasattr(item, "get_figure"):
        return item.get_figure()
    elif not (isinstance(item, pd.DataFrame) or hasattr(item, "to_pandas")):
        raise ModelError(f"The extra {title!r} is a {type(item).__name__}, not a table, a figure, a number or text.")
    table = as_frame(item).copy(deep=False)
    table.attrs = {"title": title, "note": str(table.attrs.get("note", ""))}
    return table
