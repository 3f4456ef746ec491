"""Saving a result. docs/saving.md describes the format."""

import ast
import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design, Encoding
from bayesreg.design.expressions import syntax_tree
from bayesreg.errors import ModelError, warn
from bayesreg.inference.analysis import Request
from bayesreg.io.output import FilePath
from bayesreg.likelihoods.normal_means import NormalMeans
from bayesreg.model.base import Model
from bayesreg.model.without_rows import WithoutRows
from bayesreg.options import Options
from bayesreg.results.exports import archive
from bayesreg.results.exports.provenance import provenance
from bayesreg.results.exports.vetting import Vetter, describe_scope
from bayesreg.runtime.arrays import Ints

ARGUMENTS = ("source", "weight", "freq", "se", "event", "ref")
RUN = ("algorithm", "independent", "initial", "iterations", "acceptance", "divergences", "reason", "seed", "sampler")


def save(result: Any, path: FilePath, data: bool = True) -> None:
    if not isinstance(data, bool):
        raise ModelError(f"data= takes True or False, not a {type(data).__name__}.")
    verdict = result.verdict  # It may add a note.
    report = {
        "tables": dict(result.tables),
        "verdict": verdict,
        "notes": list(result.notes),
        "draws": result._draws,
        "derived": result.derived,
        "table_options": dataclasses.asdict(result.table_options),
        "independent": result.independent,
        "divergences": result.divergences,
        "tail_indices": {} if result._draws is None else result._tail_indices,
        "provenance": provenance(result),
    }
    archive.write(path, {"report": report, **result._saved_model(data)})


def model_section(result: Any, data: bool) -> dict[str, Any]:
    if not result.request:
        return {"has_model": False, "model": None}
    return {"has_model": data or "without rows", "model": _describe(result, result.request, data)}


def _describe(result: Any, request: Request, data: bool) -> dict[str, Any]:
    spec, posterior = request.spec, result._posterior
    scope = describe_scope(spec.scope)
    try:
        Vetter(spec.formula, spec.data.columns, scope)
    except ModelError as error:
        warn(f"{error} Once loaded it will have its tables and draws, but cannot predict. Compute that as a column.")
    design = result.model.design
    encoding = _without_unused_levels(design, opaque=bool(scope["own"]))
    if not data:  # The labels of choice sets may be people's, and nothing is predicted from them.
        read = {name.text for name in spec.formula.right_names}
        unread = {name: encoding.columns[name]._replace(levels=None) for name in spec.extra if name not in read}
        encoding = dataclasses.replace(encoding, columns=encoding.columns | unread)
    positions = spec.origin.positions[design.positions] if spec.origin else design.positions
    described = {
        "formula": spec.text,
        "dot": [name.text for name in spec.formula.right_names if name.role == "column"],
        "encoding": encoding.to_plain(),
        "scope": scope,
        "arguments": {name: getattr(spec, name) for name in ARGUMENTS},
        "family": request.family,
        "link": request.link,
    }
    if data:
        point = posterior.run.x[-1] if posterior else result.model.ml.x
        described |= {
            "data": _rows_used(design, encoding, positions),
            "origin": {"positions": positions if design.dropped else None, "dropped": design.dropped},
            "keep": result.model.keep,
            "check": [parameter_names(result.model), point, result.model.loglike(point)],
        }
    elif isinstance(request.family, NormalMeans):
        raise ModelError("The table NormalMeans holds the data, so this result cannot be saved with data=False.")
    elif posterior:
        described["without_rows"] = WithoutRows.to_plain(result.model, posterior.prior)
    if posterior:
        run = posterior.run
        described["options"] = settled(posterior.options)
        described["run"] = {name: getattr(run, name) for name in RUN}
        described["draws"] = [None if draws is None else draws._asdict() for draws in (run.draws, run.burnin)]
    return described


def _without_unused_levels(design: Design, opaque: bool) -> Encoding:
    """A level that no row has is kept only if an expression may use it, as `stage >= 'mid'` does.

    The user's own functions are `opaque`: they may use any level of a column that they are given.
    """
    spec, columns = design.spec, dict(design.encoding.columns)
    constants: set[object] = {value for value in spec.scope.values() if np.isscalar(value)}
    for text in spec.formula.expressions:
        constants |= {node.value for node in ast.walk(syntax_tree(text)[0]) if isinstance(node, ast.Constant)}
    for name, column in columns.items():
        computed = column.kind == "category" and name in spec.formula.computed_from
        if column.levels is not None and not (computed and opaque):
            used = set(design.columns[name].dropna().unique()) | (constants if computed else set())
            columns[name] = column._replace(levels=column.levels[[level in used for level in column.levels]])
    return dataclasses.replace(design.encoding, columns=columns)


def _rows_used(design: Design, encoding: Encoding, positions: Ints) -> pd.DataFrame:
    """Labelled by their positions among the rows read, unless their labels are one of the model's own columns."""
    data = design.frame.copy(deep=False)
    for name, column in encoding.columns.items():
        if column.kind == "category":
            data[name] = design.columns[name].set_categories(column.levels)
        if column.kind == "category" and list(data.index) == list(data[name]):
            positions = data.index.rename(None)
    data.index = pd.Index(positions)
    if data.index.equals(numbered := pd.RangeIndex(len(data))):
        data.index = numbered
    data.attrs = {"labels": {name: text for name, text in data.attrs.get("labels", {}).items() if name in data}}
    return data


def parameter_names(model: Model) -> list[str]:
    return [parameter.name for parameter in model.parameters]


def settled(options: Options) -> dict[str, Any]:
    """The block with its defaults written out, since a later release may have others. It names no file."""
    settings = {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}
    left_out = ("given", "tables", "outpost", "fastest")
    return {k: v for k, v in settings.items() if k not in left_out and v is not None} | dataclasses.asdict(
        options.tables
    )
