"""Saving a result. docs/files.md describes the format."""

import dataclasses
from typing import Any

from ..analysis import Request
from ..errors import ModelError, warn
from ..io.output import check_writable
from ..models.base import Model
from ..options import Options
from . import archive
from .provenance import provenance
from .vetting import Vetter, describe_scope

ARGUMENTS = ("source", "weight", "freq", "se", "event", "ref")
RUN = ("algorithm", "independent", "initial", "iterations", "acceptance", "divergences", "reason", "seed")


def save(result: Any, path: Any) -> None:
    check_writable(path)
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
    model = _describe(result, result.request) if getattr(result, "request", None) else None
    archive.write(path, {"report": report, "has_model": model is not None, "model": model})


def _describe(result: Any, request: Request) -> dict[str, Any]:
    spec, posterior = request.spec, result._posterior
    scope = describe_scope(spec.scope)
    try:
        Vetter(spec.formula, spec.data.columns, scope)
    except ModelError as error:
        warn(f"{error} Once loaded it will have its tables and draws, but cannot predict. Compute that as a column.")
    data = spec.data.copy(deep=False)
    data.attrs = {"labels": {name: text for name, text in data.attrs.get("labels", {}).items() if name in data}}
    point = posterior.run.x[-1] if posterior else result.model.ml.x
    described = {
        "formula": spec.text,
        "dot": [name.text for name in spec.formula.right_names if name.role == "column"],
        "data": data,
        "scope": scope,
        "arguments": {name: getattr(spec, name) for name in ARGUMENTS},
        "family": request.family,
        "link": request.link,
        "check": [parameter_names(result.model), point, result.model.loglike(point)],
    }
    if posterior:
        run = posterior.run
        described["options"] = settled(posterior.options)
        described["run"] = {name: getattr(run, name) for name in RUN}
        described["draws"] = [None if draws is None else draws._asdict() for draws in (run.draws, run.burnin)]
    return described


def parameter_names(model: Model) -> list[str]:
    return [parameter.name for parameter in model.parameters]


def settled(options: Options) -> dict[str, Any]:
    """The block with its defaults written out, since a later release may have others. It names no file."""
    settings = {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}
    left_out = ("given", "tables", "outpost")
    return {k: v for k, v in settings.items() if k not in left_out and v is not None} | dataclasses.asdict(
        options.tables
    )
