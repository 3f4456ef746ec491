"""What the command line's `fit`, `summarize` and `prob` do. Each returns what to print, and whether to trust it."""

import ast
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

import bayesreg

from . import families, priors
from .design.expressions import split
from .errors import ModelError, listing, unknown
from .io.output import DRAW_FORMATS, check_writable, write_draws
from .io.reading import read_data
from .report import cells, text
from .summary import Summary
lazy from .loading import is_saved

_READING = ("sep", "decimal", "encoding", "sheet", "header", "footer", "missing")
_SAMPLING = ("seed", "nbi", "nmc", "thin", "nchain", "sampling")
_TABLES = ("diagnostics", "statistics", "alpha", "percent")
_WORDS = {"true": True, "false": False, "inf": float("inf")}


def fit(given: Namespace) -> tuple[str, bool]:
    _check_outputs(given)
    bayes = _pairs([*_chosen(given, _SAMPLING).items(), *_table_options(given).items(), *_bayes(given)])
    if given.ml and (unused := [*bayes, *_chosen(given, ("derive", "prob", "outpost"))]):
        raise ModelError(f"--ml samples no posterior, so it cannot take {listing(unused)}.")
    if given.by and (unused := [*_chosen(given, ("derive", "report", "save"))]):
        raise ModelError(f"--{unused[0]} is for one fit, so it cannot go with --by.")
    data = read_data(given.file, **_chosen(given, _READING))
    if isinstance(data.index, pd.RangeIndex):
        data.index = pd.RangeIndex(1, len(data) + 1)  # Messages then count rows as people do.
    model = _chosen(given, ("link", "event", "weight", "freq", "se", "by"))
    if given.ref:
        model["ref"] = given.ref[0] if given.ref in (["first"], ["last"]) else _pairs(_named(given.ref, "--ref"))
    result = bayesreg.fit(
        given.formula, data, family=value(given.family, families), bayes=None if given.ml else bayes, **model
    )
    return _report_groups(result, given) if given.by else _report(result, given)


def summarize(given: Namespace) -> tuple[str, bool]:
    _check_outputs(given)
    options = _table_options(given)
    draws = _draws(given)
    return _report(draws if isinstance(draws, Summary) and not options else bayesreg.summarize(draws, **options), given)


def prob(given: Namespace) -> tuple[str, bool]:
    draws = _draws(given)
    if isinstance(draws, Summary):
        probability = repr(draws.prob(given.condition))
        return probability if draws.converged else f"{probability}\n{draws.verdict}", draws.converged
    return repr(bayesreg.prob(draws, given.condition)), True


def _draws(given: Namespace) -> Any:
    options, chains = _chosen(given, _READING), getattr(given, "chains", None)
    if not chains and not is_saved(given.file):
        return read_data(given.file, **options)
    if options:
        raise ModelError(f"--{next(iter(options))} applies to tables, not to a saved fit or to CODA files.")
    return bayesreg.read_coda(given.file, *chains) if chains else bayesreg.load(given.file)


def _check_outputs(given: Namespace) -> None:
    """Before any work, and so that no output replaces the input or another output."""
    outputs = [(given.outpost, DRAW_FORMATS), (given.save, ()), *((r, (".html", ".xlsx")) for r in given.report or ())]
    taken = [Path(path).expanduser().resolve() for path in (given.file, *getattr(given, "chains", ()))]
    for path, suffixes in outputs:
        if path is not None:
            if (target := check_writable(path, suffixes).resolve()) in taken:
                raise ModelError(f"Cannot write {path}: it is the input, or another output. Choose another name.")
            taken.append(target)


def _report(result: Any, given: Namespace) -> tuple[str, bool]:
    if given.derive:
        result = result.derive(**_pairs(_named(given.derive, "--derive")))
    found = {expr: result.prob(expr) for expr in given.prob or ()}
    rows = [(float(probability), probability.mcse) for probability in found.values()]
    extra = _probabilities(pd.DataFrame(rows, pd.Index(list(found), name="Condition"), ["Prob", "MCSE"]))
    if given.outpost:
        write_draws(result.draws, given.outpost)
    if given.save:
        result.save(given.save)
    for path in given.report or ():
        (result.to_html if path.lower().endswith(".html") else result.to_excel)(path, extra=extra)
    return _text(result, extra), not result.verdict or result.converged


def _report_groups(results: Any, given: Namespace) -> tuple[str, bool]:
    found = {expr: results.prob(expr) for expr in given.prob or ()}
    extra = _probabilities(pd.concat(found, names=["Condition"])) if found else {}
    if given.outpost:
        write_draws(results.outpost, given.outpost)
    return _text(results, extra), not results.errors if given.ml else results.converged


def _probabilities(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if table["Prob"].isin([0, 1]).any():
        table.attrs["note"] = "Where no draw or every draw qualifies, MCSE is a 95% bound on the error."
    return {"Posterior Probabilities": table} if len(table) else {}


def _text(result: Any, extra: dict[str, pd.DataFrame]) -> str:
    return "\n\n".join([str(result), *(text.table_text(cells.cells(title, table)) for title, table in extra.items())])


def _chosen(given: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(given, name) for name in names if getattr(given, name) is not None}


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


def _pairs(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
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
                return {read(key): read(item) for key, item in zip(keys, items)}
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords):
                if name not in known:
                    raise unknown("prior" if classes is priors else "family", name, known)
                return known[name](*map(read, arguments), **{str(word.arg): read(word.value) for word in keywords})
        raise ValueError("it may have only numbers, names, lists, dicts and calls such as Normal(0, sd=1)")

    try:
        return read(ast.parse(words.strip(), mode="eval").body)
    except (SyntaxError, TypeError, ValueError, RecursionError) as error:
        raise ModelError(f"Cannot read {words!r}: {getattr(error, 'msg', error)}") from None
