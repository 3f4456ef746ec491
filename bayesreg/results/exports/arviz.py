"""Draws as the xarray `DataTree` that ArviZ works on."""

from typing import Any

import numpy as np

from bayesreg.errors import ModelError, listing
from bayesreg.posterior.draws import chain_order
from bayesreg.runtime.version import __version__

_SAMPLE = ("chain", "draw")


def data_tree(result: Any, log_likelihood: bool) -> Any:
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
    if log_likelihood and (each := result._per_observation()):
        rows = {"row": each.labels}
        pointwise = {"y": ((*_SAMPLE, "row"), each.terms.reshape(*order.shape, -1))}
        groups["log_likelihood"] = xarray.Dataset(pointwise, coords | rows, attrs)
        if each.observed is not None:
            groups["observed_data"] = xarray.Dataset({"y": ("row", each.observed)}, rows)
    return xarray.DataTree.from_dict(groups)
