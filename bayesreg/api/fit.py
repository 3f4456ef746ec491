"""`fit`: formula and data, to a design, to a model, to draws, to a result."""

from collections.abc import Sequence
from typing import Any, overload

from bayesreg import families
from bayesreg.api.by_groups import by_columns, fit_groups
from bayesreg.design import caller_scope, gather
from bayesreg.errors import ModelError, Notes
from bayesreg.inference.analysis import Posterior, Request
from bayesreg.io.inputs import inputs_of
from bayesreg.io.output import DrawsFile
from bayesreg.model.base import Model
from bayesreg.model.regression import Regression
from bayesreg.options import Options, read_options
from bayesreg.results.by_groups import ByGroups
from bayesreg.results.result import Result


@overload
def fit(
    formula: str, data: Any = None, *, family: str | families.Family = "normal", link: str | None = None,
    bayes: Any = None, weight: str | None = None, freq: str | None = None, se: str | None = None, event: Any = None,
    ref: Any = None, by: None = None,
) -> Result: ...  # fmt: skip
@overload
def fit(
    formula: str, data: Any = None, *, family: str | families.Family = "normal", link: str | None = None,
    bayes: Any = None, weight: str | None = None, freq: str | None = None, se: str | None = None, event: Any = None,
    ref: Any = None, by: str | Sequence[str], executor: Any = None,
) -> ByGroups[Result]: ...  # fmt: skip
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
    by: str | Sequence[str] | None = None,
    executor: Any = None,
) -> Result | ByGroups[Result]:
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
    by
        A column, or several. Each group of rows is fitted apart.
    executor
        Where the groups run: a `concurrent.futures` executor or a Dask `Client`. By default, threads.

    Returns
    -------
    A `Result` or, with `by`, a `ByGroups`: a mapping from each group's value to its `Result`.
    """
    if by is None and executor is not None:
        raise ModelError("executor= spreads the groups of by=. One fit already uses every core, so leave it out.")
    groups = () if by is None else by_columns(by)
    options = None if bayes is None or bayes is False else read_options(bayes)
    chosen = families.find(family)
    extra = (*chosen.columns, *groups)
    spec = gather(formula, data, caller_scope(), extra, weight=weight, freq=freq, se=se, event=event, ref=ref)
    request = Request(spec, chosen, link)
    return (
        fit_groups(fit_request, request, groups, options, executor)
        if groups
        else fit_request(request, options, Notes())
    )


def fit_request(request: Request, options: Options | None, notes: Notes) -> Result:
    return fit_model(request.model(notes), options, request)


def fit_model(model: Model, options: Options | None, request: Request | None = None) -> Result:
    model = model.for_options(options)
    inputs = inputs_of(request.spec.data) if request else ()
    draws_file = DrawsFile(options.outpost, inputs) if options and options.outpost else None
    if options is None and isinstance(model, Regression) and (doubt := model.ml_report.doubt):
        model.notes.add(doubt)
    result = Result(model, Posterior.sample(model, options) if options else None, model.notes, request)
    return result._written_to(draws_file)._judged()
