"""What the command line's `fit`, `summarize` and `prob` do."""

import ast
import contextlib
import io
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import pandas as pd

import bayesreg
from bayesreg import families, priors
from bayesreg.design.expressions import split
from bayesreg.errors import ModelError, listing, unknown
from bayesreg.io.inputs import identify
from bayesreg.io.output import DRAW_FORMATS, check_writable, write_draws
from bayesreg.io.reading import read_data
from bayesreg.report import cells, text
from bayesreg.results.by_groups import ByGroups
from bayesreg.results.summary import Summary
lazy from bayesreg.api.load import is_saved
lazy from bayesreg.model.regression import Regression
lazy from bayesreg.results.result import Result

_READING = ("sep", "decimal", "encoding", "sheet", "header", "footer", "missing")
_SAMPLING = ("seed", "nbi", "nmc", "thin", "nchain", "sampling")
_TABLES = ("diagnostics", "statistics", "alpha", "percent")
_WORDS = {"true": True, "false": False, "inf": float("inf")}


class Outcome(NamedTuple):
    """What to print, whether to trust it, the notes that it shows, and the errors of any steps after the fit."""

    text: str
    sound: bool
    notes: Sequence[str] = ()
    errors: Sequence[str] = ()


def fit(given: Namespace) -> Outcome:
    _check_outputs(given)
    bayes = _pairs([*_chosen(given, _SAMPLING).items(), *_table_options(given).items(), *_bayes(given)])
    if given.ml and (unused := [*bayes, *_chosen(given, ("derive", "prob", "outpost"))]):
        raise ModelError(f"--ml samples no posterior, so it cannot take {listing(unused)}.")
    if given.by:
        _refuse_single_outputs(given)
    data = _read(given)
    if isinstance(data.index, pd.RangeIndex):
        data.index = pd.RangeIndex(1, len(data) + 1)  # Messages then count rows as people do.
    model = _chosen(given, ("link", "event", "weight", "freq", "se", "by"))
    if given.ref:
        model["ref"] = given.ref[0] if given.ref in (["first"], ["last"]) else _pairs(_named(given.ref, "--ref"))
    result = bayesreg.fit(
        given.formula,
        data,
        family=value(given.family or "normal", families),
        bayes=None if given.ml else bayes,
        **model,
    )
    return _report(result, given)


def summarize(given: Namespace) -> Outcome:
    _check_outputs(given)
    options = _table_options(given)
    draws = _draws(given)
    summary = draws if isinstance(draws, Summary) and not options else bayesreg.summarize(draws, **options)
    if isinstance(summary, ByGroups):
        _refuse_single_outputs(given)
    return _report(summary, given)


def prob(given: Namespace) -> Outcome:
    draws = _draws(given)
    answer = bayesreg.prob(draws, given.condition)
    if isinstance(answer, pd.DataFrame):
        return Outcome(_tables_text(_probabilities(answer)), True)
    if not isinstance(draws, Summary):
        return Outcome(repr(answer), True)
    doubts = text.render({}, "" if draws.converged else draws.verdict, draws.notes)
    return Outcome(f"{answer!r}\n{doubts}".rstrip(), draws.converged, draws.notes)


def _is_piped(file: str) -> bool:
    return file == "-" or Path(file).is_fifo() or Path(file) == Path("/dev/stdin")


def _read(given: Namespace) -> pd.DataFrame:
    options = _chosen(given, _READING)
    if not _is_piped(given.file):
        return read_data(given.file, **options)
    if given.file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise ModelError("The file - means standard input, but nothing is piped in.")
    content = sys.stdin.buffer.read() if given.file == "-" else Path(given.file).read_bytes()
    return read_data(io.BytesIO(content), **options)


def _draws(given: Namespace) -> pd.DataFrame | Summary:
    if not given.chains and (_is_piped(given.file) or not is_saved(given.file)):
        return _read(given)
    if options := _chosen(given, _READING):
        raise ModelError(f"--{next(iter(options))} applies to tables, not to a saved fit or to CODA files.")
    return bayesreg.read_coda(given.file, *given.chains) if given.chains else bayesreg.load(given.file)


def _check_outputs(given: Namespace) -> None:
    """Before any work, and so that no output replaces the input or another output."""
    sources = [Path("/dev/stdin" if path == "-" else path).expanduser() for path in (given.file, *given.chains)]
    inputs = identify(*(source for source in sources if source.is_file()))
    outputs = [(given.outpost, DRAW_FORMATS), (given.save, ()), *((r, (".html", ".xlsx")) for r in given.report or ())]
    taken = set()
    for path, suffixes in outputs:
        if path is not None:
            target = str(check_writable(path, suffixes, inputs).resolve()).casefold()  # As Windows and macOS compare.
            if target in taken:
                raise ModelError(f"Cannot write {path}: it is another output too. Choose another name.")
            taken.add(target)


def _refuse_single_outputs(given: Namespace) -> None:
    if unused := [*_chosen(given, ("report", "save"))]:
        raise ModelError(f"--{unused[0]} is for one fit, so it cannot go with the groups of --by.")


def _report(result: Any, given: Namespace) -> Outcome:
    """The fit may have taken long, so a step that fails here stops no other."""
    errors = []

    @contextlib.contextmanager
    def step(option: str) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            errors.append(f"{option} failed, and the rest was done. {error}")

    for entry in given.derive or ():
        with step("--derive"):
            result = result.derive(**dict(_named([entry], "--derive")))
    found = {}
    for condition in given.prob or ():
        with step("--prob"):
            found[condition] = result.prob(condition)
    extra = _probabilities(_by_condition(found, isinstance(result, ByGroups))) if found else {}
    if given.outpost:
        with step("--outpost"):
            write_draws(result.outpost, given.outpost)
    if given.save:
        with step("--save"):
            result.save(given.save)
    for path in given.report or ():
        with step("--report"):
            write = result.to_html if path.lower().endswith(".html") else result.to_excel
            write(path, extra=extra)
    report = f"{result}\n\n{_tables_text(extra)}" if extra else str(result)
    groups = result.values() if isinstance(result, ByGroups) else []
    notes = [note for part in (result, *groups) for note in part.notes]
    return Outcome(report, _is_sound(result), notes, errors)


def _is_sound(result: Summary | ByGroups[Summary]) -> bool:
    """The chains have converged or, where there are none, the likelihood has a finite maximum."""
    if isinstance(result, ByGroups):
        return not result.errors and all(map(_is_sound, result.values()))
    if result.verdict:
        return result.converged
    try:
        model = result.model if isinstance(result, Result) else None
    except ModelError:  # A saved fit whose formula needs the user's functions.
        return not result.notes
    return not isinstance(model, Regression) or (model.ml.converged and not model.ml.infinite)


def _by_condition(found: dict[str, Any], grouped: bool) -> pd.DataFrame:
    if grouped:
        return pd.concat(found, names=["Condition"])
    rows = [(float(probability), probability.mcse) for probability in found.values()]
    return pd.DataFrame(rows, pd.Index(list(found), name="Condition"), ["Prob", "MCSE"])


def _probabilities(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if table["Prob"].isin([0, 1]).any():
        table.attrs["note"] = "Where no draw or every draw qualifies, MCSE is a 95% bound on the error."
    return {"Posterior Probabilities": table}


def _tables_text(tables: dict[str, pd.DataFrame]) -> str:
    return "\n\n".join(text.table_text(cells.cells(title, table)) for title, table in tables.items())


def _chosen(given: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: vars(given)[name] for name in names if vars(given)[name] is not None}


def _table_options(given: Namespace) -> dict[str, Any]:
    return {name: value(words, priors) for name, words in _chosen(given, _TABLES).items()}


def _bayes(given: Namespace) -> list[tuple[str, Any]]:
    options = [(key, value(words, priors)) for key, words in _named(given.bayes or (), "--bayes")]
    if any(key.lower() in ("outpost", "out") for key, _ in options):
        raise ModelError("To write the draws, use --outpost FILE.")
    entries = given.prior or []
    if len(entries) == 1 and len(split(entries[0], "=")) == 1:
        options.append(("coeffprior", value(entries[0], priors)))
    elif entries:
        options.append(("coeffprior", _pairs((n, value(words, priors)) for n, words in _named(entries, "--prior"))))
    return options


def _named(entries: Iterable[str], option: str) -> Iterable[tuple[str, str]]:
    """Each NAME=VALUE, cut at the first equals sign outside brackets."""
    for entry in entries:
        pieces = [piece for _, piece in split(entry, "=")]
        if len(pieces) < 2 or not pieces[0]:
            raise ModelError(f"Here {option} takes NAME=VALUE, not {entry!r}.")
        yield pieces[0].strip("`"), "=".join(pieces[1:])


def _pairs[T](pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    found = {}
    for name, setting in pairs:
        if name in found:
            raise ModelError(f"{name} is given twice.")
        found[name] = setting
    return found


def value(words: str, classes: ModuleType) -> Any:
    """Numbers, words, lists, dicts, and calls of the module's classes. Nothing is evaluated as Python."""
    known = {name: kind for name, kind in vars(classes).items() if isinstance(kind, type) and name[0].isupper()}

    def read(node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name(id=word):
                return _WORDS.get(word.lower(), word)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -read(operand)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [read(item) for item in items]
            case ast.Dict(keys=keys, values=items):
                return _pairs((read(key), read(item)) for key, item in zip(keys, items))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords):
                if name not in known:
                    raise unknown("prior" if classes is priors else "family", name, known)
                return known[name](
                    *map(read, arguments), **_pairs((str(word.arg), read(word.value)) for word in keywords)
                )
        raise ValueError("it may have only numbers, names, lists, dicts and calls such as Normal(0, sd=1)")

    try:
        return read(ast.parse(words.strip(), mode="eval").body)
    except SyntaxError as error:
        raise ModelError(f"Cannot read {words!r}: {error.msg}") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise ModelError(f"Cannot read {words!r}: {error}") from None
