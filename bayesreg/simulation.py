"""`simulate`: the same model fitted to thousands of generated data sets, for a design's operating characteristics."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import families
from .analysis import Request
from .arguments import whole_number
from .design import caller_scope, gather, parse
from .design.expressions import syntax_tree
from .errors import ModelError, Notes, listing, unknown, warn
from .fitting import fit, fit_model
from .inference.refits import hurry
from .options import Options, read_options
from .posterior.convergence import least_ess
from .results import Result
from .workers import Failure, own_seed, reseeded, run_all, stream

DEFAULTS = {"nbi": 200, "nmc": 5000}
"""Error between replicates dwarfs that within one. A single chain from the mode, tuned beforehand, has no burn-in."""
_ENOUGH_ESS, _MOST_EXTENSIONS = 2000, 3
"""Unless `nmc` is given, a chain that is short of this ESS goes on."""
_TAKEN = ("Replicate", "Look", "Notes", "Error")


@dataclass(frozen=True)
class _Trial:
    """All that a worker needs to run any one replicate."""

    formula: str
    generate: Callable[[np.random.Generator], Any]
    scope: dict[str, Any]
    family: families.Family
    link: str | None
    arguments: dict[str, Any]
    options: Options | None
    prob: dict[str, str]
    keep: Callable[[Result], Mapping[str, Any]] | None
    seed: int
    extensions: int

    def __call__(self, replicate: int) -> list[tuple[Any, dict[str, Any]]]:
        """Each look's name, or None if there are no looks, with its row."""
        data = self.generate(np.random.default_rng(stream(self.seed, replicate, 0)))
        looks = data.items() if _has_looks(data) else [(None, data)]
        return [(look, self.row(part, own_seed(self.seed, replicate, k))) for k, (look, part) in enumerate(looks, 1)]

    def row(self, data: Any, seed: int) -> dict[str, Any]:
        notes = Notes(quiet=True)
        try:
            result = self.fit(data, seed, notes)
            notes = result.notes
            row = {name: float(result.prob(expr)) for name, expr in self.prob.items()} | self.kept(result)
        except Exception as error:
            row = {"Error": Failure.of(error).message}
        return row | {"Notes": " ".join(notes)}

    def fit(self, data: Any, seed: int, notes: Notes) -> Result:
        if data is None:
            raise ModelError("generate returned None. It must return the data.")
        spec = gather(self.formula, data, self.scope, self.family.columns, **self.arguments)
        request = Request(spec, self.family, self.link)
        model = request.model(notes)
        if self.options:
            hurry(model, self.options)
        result = fit_model(model, self.options and reseeded(self.options, seed), request)
        for _ in range(0 if result.independent else self.extensions):
            if all(least_ess(chains, _ENOUGH_ESS) >= _ENOUGH_ESS for chains in result.chains.values()):
                break
            result = result.extend(DEFAULTS["nmc"])
        return result

    def kept(self, result: Result) -> dict[str, Any]:
        values = self.keep(result) if self.keep else {}
        if not isinstance(values, Mapping | pd.Series):
            raise ModelError(f"keep must return a dict, not a {type(values).__name__}.")
        if clash := [name for name in dict(values) if name in _TAKEN or name in self.prob]:
            raise ModelError(f"keep returned {listing(clash)}, which is already a column. Choose another name.")
        return dict(values)


def _has_looks(data: Any) -> bool:
    """A dict of data sets, as against a dict of columns."""
    return isinstance(data, Mapping) and any(isinstance(v, Mapping) or hasattr(v, "columns") for v in data.values())


def simulate(
    formula: str,
    generate: Callable[[np.random.Generator], Any],
    replicates: int | Iterable[int],
    *,
    prob: Mapping[str, str] | None = None,
    keep: Callable[[Result], Mapping[str, Any]] | None = None,
    seed: int | None = None,
    executor: Any = None,
    **fit_options: Any,
) -> pd.DataFrame:
    """Fit a model to many generated data sets.

    Parameters
    ----------
    formula
        As for `fit`.
    generate
        Takes a NumPy random generator and returns a data set, or `{look: data}` for interim looks. It may run on
        several threads at once, and must take all its randomness from that generator.
    replicates
        A count, or the numbers of the replicates to run. They are numbered from 0.
    prob
        `{name: condition}`: posterior probabilities to record.
    keep
        Takes a fit's result and returns a dict of further values to record.
    seed
        With a replicate's number, it fixes that replicate. If it is left out, one is drawn: see `attrs["seed"]`.
    executor
        A `concurrent.futures` executor or a Dask `Client`. By default, threads. It never changes the results.
    fit_options
        As for `fit`. `bayes` is on by default, with `nbi=200`, `nmc=5000` (more where the ESS is under
        2,000) and the fastest exact sampler.

    Returns
    -------
    A frame with a row per fit, indexed by `Replicate` and any `Look`: a column per name, then `Notes` and `Error`.
    """
    allowed = [name for name in inspect.signature(fit).parameters if name not in ("formula", "data", "by", "executor")]
    for name in fit_options:
        if name not in allowed:
            raise unknown("argument of simulate:", name, [*allowed, "prob", "keep", "seed", "executor"])
    if not isinstance(formula, str) or not callable(generate) or not (keep is None or callable(keep)):
        raise ModelError("simulate takes a formula, then a function generate(rng). keep, if given, is a function too.")
    bayes = fit_options.pop("bayes", True)
    sampled = bayes is not None and bayes is not False
    options = _options(bayes if sampled else True, seed)
    extensions = _MOST_EXTENSIONS if sampled and "nmc" not in options.given else 0
    from_mode = options.nchain == 1 and not (options.initial or options.initialmle or options.keep_burnin)
    options = read_options(DEFAULTS | ({"nbi": 0} if from_mode else {}) | options.given)
    conditions = _conditions(prob, keep is not None, sampled)
    family, link = families.find(fit_options.pop("family", "normal")), fit_options.pop("link", None)
    parsed, variables = parse(formula), caller_scope()
    names = [name.text for name in (*parsed.left_names, *parsed.right_names) if name.role != "column"]
    scope = {name: variables[name] for name in names if name in variables}
    trial = _Trial(
        formula,
        generate,
        scope,
        family,
        link,
        fit_options,
        options if sampled else None,
        conditions,
        keep,
        options.seed,
        extensions,
    )
    numbers = _numbers(replicates)
    table = _table(numbers, run_all(trial, numbers, executor, options.progress), list(conditions))
    table.attrs["seed"] = options.seed
    _report(table)
    return table


def _options(bayes: Any, seed: int | None) -> Options:
    options = read_options(bayes)
    if options.outpost:
        raise ModelError("simulate keeps no draws, so it takes no outpost. Record what you need with keep=.")
    if seed is not None and bayes is not True and any(str(k).lower() == "seed" and bayes[k] is not None for k in bayes):
        raise ModelError("Give the seed once: as seed=, or in bayes.")
    return read_options(options.given | ({} if seed is None else {"seed": seed}))


def _conditions(prob: Any, keeps: bool, sampled: bool) -> dict[str, str]:
    prob = {} if prob is None else prob
    if not isinstance(prob, Mapping) or not all(isinstance(expr, str) for expr in prob.values()):
        raise ModelError(f"prob= takes a dict such as {{'better': 'arm > 0'}}, not {prob!r}.")
    if not prob and not keeps:
        raise ModelError("There is nothing to record. Give prob={name: condition}, or keep=.")
    if prob and not sampled:
        raise ModelError("prob= needs a posterior. Leave out bayes=None.")
    if clash := [name for name in prob if name in _TAKEN]:
        raise ModelError(f"The results need the name {listing(clash)} for themselves. Choose another in prob=.")
    for expr in prob.values():
        syntax_tree(expr)
    return dict(prob)


def _numbers(replicates: Any) -> range | list[int]:
    if isinstance(replicates, str) or not isinstance(replicates, Iterable):
        return range(whole_number(replicates, "replicates", 1))
    numbers = [whole_number(number, "A replicate's number", 0) for number in replicates]
    if not numbers or len(set(numbers)) < len(numbers):
        raise ModelError("A list of replicates must have at least one number, and none twice.")
    return numbers


def _table(numbers: Iterable[int], outcomes: list[Any], names: list[str]) -> pd.DataFrame:
    replicates, looks, rows = [], [], []
    for number, outcome in zip(numbers, outcomes):
        for look, row in [(None, {"Notes": "", "Error": outcome.message})] if isinstance(outcome, Failure) else outcome:
            replicates.append(number)
            looks.append(look)
            rows.append(row)
    index = pd.Index(replicates, name="Replicate")
    if any(look is not None for look in looks):
        order = pd.Index(list(dict.fromkeys(look for look in looks if look is not None)), tupleize_cols=False)
        codes = order.get_indexer(pd.Index(looks, dtype=object, tupleize_cols=False))
        index = pd.MultiIndex([index.unique(), order], [index.factorize()[0], codes], names=["Replicate", "Look"])
    table = pd.DataFrame(rows, index)
    kept = [name for name in table.columns if name not in _TAKEN and name not in names]
    table = table.reindex(columns=[*names, *kept, "Notes", "Error"])
    return table.assign(Error=table["Error"].astype(table["Notes"].dtype))


def _report(table: pd.DataFrame) -> None:
    """One warning for all the failures, and one for all the doubts."""
    if len(errors := table["Error"].dropna()):
        warn(
            f"{len(errors):,} of {len(table):,} fits failed: see the Error column. Their values are missing, which a "
            f"comparison counts as False. Most often: {errors.mode().iloc[0]}"
        )
    if len(notes := table["Notes"][table["Notes"] != ""]):
        warn(
            f"{len(notes):,} of {len(table):,} fits have notes: see the Notes column. "
            f"Most often: {notes.mode().iloc[0]}"
        )
