"""`fit`: formula and data, to a design, to a model, to draws, to a result."""

from __future__ import annotations

from typing import Any

from . import families
from .analysis import Posterior, Request
from .design import caller_scope, gather
from .errors import Notes
from .io.output import write_draws
from .models.base import Model
from .models.regression import Regression
from .options import Options, read_options
from .results import Result


def fit(
    formula: str,
    data: Any = None,
    *,
    family: str | families.Family = "normal",
    link: str | None = None,
    bayes: Any = None,
    weight: str | None = None,
    freq: str | None = None,
    se: str | None = None,
    event: Any = None,
    ref: Any = None,
) -> Result:
    """Fit a regression by maximum likelihood and, with `bayes`, sample its posterior.

    Parameters
    ----------
    formula
        Such as `"y ~ x + g"`, `"r/n ~ dose"` or `"Surv(time, event) ~ arm"`.
    data
        A pandas or Polars frame, a dict of arrays, or a file's path. Without it, columns are the caller's variables.
    family, link
        A family's name or an object from `bayesreg.families`, and a link if not the family's default.
    bayes
        None for maximum likelihood alone, True for every default, or a dict of the BAYES statement's options.
    weight, freq, se
        Columns. A weight divides a row's dispersion, a frequency repeats the row, and `se` gives the known standard
        errors of a normal response.
    event
        The modelled level of a binary response that is not 0/1 or Boolean.
    ref
        Reference levels: `"first"` (the default), `"last"` (as in SAS) or `{column: level}`.
    """
    options = None if bayes is None or bayes is False else read_options(bayes)
    chosen = families.find(family)
    spec = gather(formula, data, caller_scope(), chosen.columns, weight=weight, freq=freq, se=se, event=event, ref=ref)
    return fit_request(Request(spec, chosen, link), options, Notes())


def fit_request(request: Request, options: Options | None, notes: Notes) -> Result:
    return fit_model(request.model(notes), options, request)


def fit_model(model: Model, options: Options | None, request: Request | None = None) -> Result:
    if options is None and isinstance(model, Regression) and (doubt := model.ml_doubt()):
        model.notes.add(doubt)
    result = Result(model, Posterior.sample(model, options) if options else None, model.notes, request)
    if options and options.outpost:
        write_draws(result.draws, options.outpost)
    return result._judged()
