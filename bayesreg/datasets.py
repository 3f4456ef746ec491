"""Small example data sets. `data/README.md` gives their origins."""

from pathlib import Path

import pandas as pd

from bayesreg.errors import unknown


def _folder() -> Path:
    """Inside the package once installed, and beside it in a checkout."""
    installed = Path(__file__).parent / "data"
    return installed if installed.is_dir() else Path(__file__).parents[1] / "data"


def names() -> list[str]:
    """The names that `load` takes."""
    return sorted(path.stem for path in _folder().glob("*.csv"))


def load(name: str) -> pd.DataFrame:
    """One example data set."""
    if name not in names():
        raise unknown("data set", name, names())
    return pd.read_csv(_folder() / f"{name}.csv")
