"""Loading a saved result. docs/saving.md describes the format."""

import contextlib
import dataclasses
import functools
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from bayesreg.design import Design, Encoding, Origin, Spec, parse
from bayesreg.errors import ModelError, Notes, listing, warn
from bayesreg.inference.analysis import Posterior, Request
from bayesreg.model.regression import Regression
from bayesreg.model.without_rows import WithoutRows
from bayesreg.options import Options, read_options, read_table_options
from bayesreg.posterior.queries import Probability
from bayesreg.posterior.tables import Tables
from bayesreg.priors.joint import JointPrior
from bayesreg.report.plots.kinds import STANDARD
from bayesreg.results.exports import archive, format1
from bayesreg.results.exports.saving import ARGUMENTS, parameter_names, settled
from bayesreg.results.exports.vetting import Vetter
from bayesreg.results.result import Result
from bayesreg.results.summary import Summary
from bayesreg.runtime.parallel import one_blas_thread
from bayesreg.samplers.chains import Draws, Run


class _Rebuilt:
    """An attribute of a loaded result that is made, with the others of its kind, on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, result: Any, owner: type) -> Any:
        if result is None:
            return self
        vars(result).update(result._rebuild())
        return vars(result)[self.name]


class Loaded(Result):
    """A result from a file. Its formula is not touched until something needs the model."""

    _rebuild: _Rebuilder
    model: Any = _Rebuilt()
    request: Any = _Rebuilt()
    _posterior: Any = _Rebuilt()
    _order = Summary._order  # From the draws alone.

    def plot(self, kind: str = "panel", *arguments: Any, **options: Any) -> Any:
        """The plots of draws alone are there even if the model cannot be rebuilt."""
        try:
            _ = self.model
        except ModelError:
            if kind not in STANDARD:
                raise
            return Summary(self.draws, self.table_options, self.notes).plot(kind, *arguments, **options)
        return super().plot(kind, *arguments, **options)


def is_saved(path: str | os.PathLike[str]) -> bool:
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(Path(path).expanduser()) as file:
        return archive.MANIFEST in file.namelist()
    return str(path).lower().endswith(".bayesreg")


def load(path: str | os.PathLike[str], functions: Mapping[str, Any] | None = None) -> Any:
    """The result that `save` wrote. Neither loading it nor predicting from it runs code from the file.

    Parameters
    ----------
    functions
        Your own functions that the formula calls, by the names it uses, such as `{"dose": dose, "pd.cut": pd.cut}`.
        Tables and draws need none of them.
    """
    if not isinstance(path, str | os.PathLike) or not isinstance(functions, Mapping | None):
        raise ModelError("load takes a file's path and, as functions=, a dict of names and functions.")
    with _blaming(path):
        content = archive.Archive(Path(path).expanduser())
        report = content["report"]
        result: Any = object.__new__(_KINDS[content["has_model"]])
        notes, verdict = Notes(map(str, report["notes"])), str(report["verdict"])
        Summary.__init__(result, report["draws"], read_table_options(report["table_options"]), notes)
        result.tables = Tables({name: table.copy for name, table in report["tables"].items()})
        result.verdict, result.derived = verdict, dict(report["derived"])
        result.independent, result.divergences = bool(report["independent"]), int(report["divergences"])
        result._tail_indices, result._provenance = dict(report["tail_indices"]), dict(report["provenance"])
    if isinstance(result, Loaded):
        result._rebuild = _Rebuilder(path, content, dict(functions or {}), list(notes))
        if content.format == 1:
            with contextlib.suppress(ModelError):  # It is raised again when something needs the model.
                vars(result).update(result._rebuild(notes))
    if isinstance(result, _Rowless):
        result._rebuild = _Rebuilder(path, content, dict(functions or {}), list(notes))
    if functions:
        if not isinstance(result, Loaded | _Rowless):
            raise ModelError(f"{path} has no formula, so functions= does not apply.")
        _ = result._posterior
    if verdict and not result.converged:
        warn(verdict)
    return result


class _Restored(Summary):
    """The tables and draws of a result that had no formula."""

    _tail_indices: Mapping[str, float] = {}

    def __getattr__(self, name: str) -> Any:
        """The methods that a fit adds to a summary say why they cannot work."""
        if name.startswith("_") or not callable(getattr(Result, name, None)):
            raise AttributeError(f"A loaded result with no formula has no attribute {name!r}.")
        return lambda *arguments, **options: self._refuse(f"{name}()")

    def prob(self, expr: str, mcse: float | None = None) -> Probability:
        return super().prob(expr) if mcse is None else self._refuse("prob(mcse=)")

    def _refuse(self, what: str) -> NoReturn:
        raise ModelError(
            f"{what} needs the model, but a result with no formula is saved as its tables and draws alone. "
            "Call it on the result of a new fit."
        )


class _Rowless(_Restored):
    """A result that was saved with `data=False`."""

    _rebuild: _Rebuilder
    _posterior: Any = _Rebuilt()

    @functools.wraps(Result.predict)
    def predict(self, new: Any = None, *arguments: Any, **options: Any) -> pd.DataFrame:
        if new is None:
            self._refuse("A prediction for the fitted rows")
        return Result.predict(self, new, *arguments, **options)  # type: ignore[arg-type]

    def plot(self, kind: str = "panel", *arguments: Any, **options: Any) -> Any:
        if str(kind).lower() not in STANDARD:
            self._refuse(f"A plot of the kind {kind!r}")
        return super().plot(kind, *arguments, **options)

    def _saved_model(self, data: bool) -> dict[str, Any]:
        return {name: self._rebuild.content[name] for name in ("has_model", "model")}

    @property
    def posterior(self) -> Posterior:
        if self._posterior is None:
            raise ModelError("This fit has no posterior. Fit it with bayes=True.")
        return self._posterior

    def _refuse(self, what: str) -> NoReturn:
        raise ModelError(
            f"{what} needs the fitted rows, but this result was saved with data=False. It has its tables and draws, "
            "and predict() for new rows. For the rest, save the fit with its data."
        )


_KINDS = {True: Loaded, False: _Restored, "without rows": _Rowless}


@dataclasses.dataclass(frozen=True)
class _Rebuilder:
    path: Any
    content: archive.Archive
    functions: dict[str, Any]
    notes: list[str]

    def __call__(self, faults: Notes | None = None) -> dict[str, Any]:
        """The attributes that a result needs. `faults` gains what was wrong with a fit of format 1."""
        with _blaming(self.path, "Cannot rebuild the model of"), one_blas_thread():
            saved = self.content["model"]
            request = self._request(saved)
            if "data" not in saved:
                return {"_posterior": _without_rows(request, saved)}
            if self.content.format == 1:
                specs, found = format1.upgrade(request.spec)
            else:
                specs, found = iter([_with_record(request.spec, saved)]), []
            request, model = self._matching(request, specs, saved["check"], saved.get("keep", ()))
            posterior = None
            if "options" in saved:
                options = _options(saved["options"])
                draws, burnin = (None if arrays is None else Draws(**arrays) for arrays in saved["draws"])
                assert draws is not None
                run = format1.run(saved["run"], options) if self.content.format == 1 else saved["run"]
                posterior = Posterior(model, options, model.prior(options), Run(draws=draws, burnin=burnin, **run))
            if faults is not None:
                for fault in [*found, *format1.mistakes(model, posterior)]:
                    faults.add(f"This fit was saved by release 0.1.0, and should be fitted again. {fault}")
            model.notes.quiet = False
        return {"model": model, "request": request, "_posterior": posterior}

    def _matching(
        self, request: Request, specs: Iterator[Spec], check: list[Any], keep: tuple[str, ...]
    ) -> tuple[Request, Regression]:
        """The first model that has the saved parameters and likelihood."""
        names, point, loglike = check
        for spec in specs:
            request = dataclasses.replace(request, spec=spec)
            model = request.model(Notes(self.notes, quiet=True)).keeping(keep)
            if parameter_names(model) == names and math.isclose(
                model.loglike(point), loglike, rel_tol=1e-8, abs_tol=1e-8
            ):
                return request, model
        cause = "A function passed in is not the one that was fitted" if self.functions else "Fit it again"
        raise ModelError(f"its likelihood is not the one that was saved. {cause}.")

    def _request(self, saved: Mapping[str, Any]) -> Request:
        data = saved["data"] if "data" in saved else pd.DataFrame(columns=list(saved["encoding"]["columns"]))
        text, family, arguments = saved["formula"], saved["family"], saved["arguments"]
        named = [
            *(arguments[role] for role in ("weight", "freq", "se") if arguments[role] is not None),
            *family.columns,
        ]
        if absent := [name for name in named if name not in data.columns]:
            raise ModelError(f"it lacks the column {listing(absent)}.")
        formula = parse(text, tuple(name for name in saved["dot"] if name not in named))
        vetter = Vetter(formula, list(data.columns), saved["scope"])
        scope = vetter.scope(self.functions)
        if unused := sorted(self.functions.keys() - vetter.needed):
            raise ModelError(f"its formula does not need {listing(unused)}. Leave that out of functions=.")
        spec = Spec(text, formula, data, scope, extra=family.columns, **{name: arguments[name] for name in ARGUMENTS})
        return Request(spec, family, saved["link"])


def _without_rows(request: Request, saved: Mapping[str, Any]) -> Posterior | None:
    if "options" not in saved:
        return None
    spec, plain = request.spec, saved["without_rows"]
    encoding = Encoding.from_plain(spec.formula, spec.scope, saved["encoding"])
    design = Design.without_rows(dataclasses.replace(spec, encoding=encoding))
    model = WithoutRows.from_plain(design, request.family.restored(design, request.link, plain["learnt"]), plain)
    run = Run(draws=Draws(**saved["draws"][0]), burnin=None, **saved["run"])
    return Posterior(model, _options(saved["options"]), JointPrior((), 0), run)


def _with_record(spec: Spec, saved: Mapping[str, Any]) -> Spec:
    positions, dropped = saved["origin"]["positions"], saved["origin"]["dropped"]
    origin = Origin(np.arange(len(spec.data)) if positions is None else positions, dropped)
    encoding = Encoding.from_plain(spec.formula, spec.scope, saved["encoding"])
    return dataclasses.replace(spec, encoding=encoding, origin=origin)


def _options(block: Mapping[str, Any]) -> Options:
    """Only under the main names, and never `outpost`: a file may not choose a path to write to."""
    allowed = settled(Options(seed=0)).keys() | {f.name for f in dataclasses.fields(Options)} - {"outpost", "fastest"}
    if refused := sorted(block.keys() - allowed):
        raise ModelError(f"it sets {listing(refused)}, which a saved result cannot.")
    return read_options(block)


@contextlib.contextmanager
def _blaming(path: Any, failure: str = "Cannot load") -> Iterator[None]:
    """A damaged or forged file can fail anywhere, in any way."""
    try:
        yield
    except (ModelError, OSError) as error:
        raise ModelError(f"{failure} {path}: {str(error).removesuffix('.')}.") from error
    except Exception as error:
        raise ModelError(f"{failure} {path}: it is damaged, or is not a saved result ({error!r:.200}).") from error
