"""Draws as the xarray `DataTree` that ArviZ works on."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import __version__, limits
from ..analysis import Posterior
from ..errors import ModelError, listing
from ..inference.outcome import has_pointwise_terms, observations, outcome
from ..inference.predictor import in_blocks
from ..models.regression import Regression
from ..posterior.draws import chain_order
from ..results.core import Fitted
from ..summary import Summary

_SAMPLE = ("chain", "draw")


def data_tree(result: Summary, log_likelihood: bool) -> Any:
    try:
        import xarray
    except ImportError:
        raise ModelError("to_arviz needs xarray. Install bayesreg with its arviz extra.") from None
    draws, order = result.draws, chain_order(result.draws)
    names = {name.replace("/", "\N{DIVISION SLASH}"): name for name in result.chains}  # A tree reads "/" as a path.
    if taken := names.keys() & _SAMPLE:
        raise ModelError(f"ArviZ needs the name {listing(taken)} for itself. Rename that column.")
    coords = {dim: np.arange(size) for dim, size in zip(_SAMPLE, order.shape)}
    attrs = {"inference_library": "bayesreg", "inference_library_version": __version__, "sample_dims": list(_SAMPLE)}
    variables = {label: (_SAMPLE, result.chains[name].copy()) for label, name in names.items()}
    groups = {"posterior": xarray.Dataset(variables, coords, attrs)}
    if "LogPost" in draws:
        groups["sample_stats"] = xarray.Dataset({"lp": (_SAMPLE, draws["LogPost"].to_numpy()[order])}, coords, attrs)
    model = result.model if log_likelihood and isinstance(result, Fitted) else None
    if isinstance(result, Fitted) and isinstance(model, Regression) and has_pointwise_terms(model):
        terms = _pointwise(result.posterior, model)
        repeats = np.repeat(np.arange(model.design.size), model.design.freq.astype(np.int64) * observations(model))
        terms = terms if np.array_equal(repeats, np.arange(model.design.size)) else terms[:, repeats]
        labels = model.design.labels[repeats]
        rows = {"row": np.asarray(labels if labels.is_unique and labels.nlevels == 1 else pd.RangeIndex(len(labels)))}
        pointwise = {"y": ((*_SAMPLE, "row"), terms.reshape(*order.shape, -1))}
        groups["log_likelihood"] = xarray.Dataset(pointwise, coords | rows, attrs)
        if (observed := outcome(model)).exact.all():
            groups["observed_data"] = xarray.Dataset({"y": ("row", observed.lower[repeats])}, rows)
    return xarray.DataTree.from_dict(groups)


def _pointwise(posterior: Posterior, model: Regression) -> np.ndarray:
    """The log density of each design row in each draw."""
    x, design = posterior.run.x, model.design
    what = f"The log likelihood of {int(design.freq.sum()):,} observations in {len(x):,} draws"
    limits.require_memory(
        len(x) * design.freq.sum(), what, "Pass log_likelihood=False; result.loo() needs no such array."
    )
    terms, rows = np.empty((len(x), design.size)), design.rows()

    def fill(part: slice) -> None:
        terms[:, part] = model.pointwise(model.linear_predictor(x, rows, part), x, part)

    list(in_blocks(fill, design.size, len(x)))
    return terms
