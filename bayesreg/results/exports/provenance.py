"""What a reviewer needs to repeat a fit: the formula, the seed, a hash of the data, and versions."""

import hashlib
import json
import platform
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.columns import clean
from bayesreg.runtime.version import __version__


def provenance(result: Any) -> dict[str, str]:
    """A loaded result keeps that of the fit which was saved."""
    if result._provenance:
        return dict(result._provenance)
    rows = {}
    if request := result.request:
        rows = {"Formula": request.spec.text, "Data SHA-256": data_hash(request.spec.data)}
    if posterior := result._posterior:
        rows["Seed"] = str(posterior.options.seed)
    libraries = (f"{name} {metadata.version(name)}" for name in ("numpy", "scipy", "pandas", "numba", "formulaic"))
    return rows | {
        "bayesreg": __version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "Libraries": ", ".join(libraries),
    }


def data_hash(data: pd.DataFrame) -> str:
    """Of the columns' names and values, in row order. It does not depend on their types or on a file's format."""
    digest = hashlib.sha256()
    for name in sorted(data.columns):
        values, levels = clean(data[name]), []
        if not (isinstance(values, np.ndarray) and values.dtype.kind in "fb"):
            values, distinct = pd.factorize(values)
            levels = [str(level) for level in distinct]
        numbers = np.asarray(values, "<f8")
        digest.update(json.dumps([name, len(numbers), levels]).encode())
        digest.update(np.where(np.isnan(numbers), np.nan, numbers + 0.0).tobytes())
    return digest.hexdigest()
