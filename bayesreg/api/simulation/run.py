"""`simulate`: the same model fitted to thousands of generated data sets, for a design's operating characteristics."""

import inspect
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg import families
from bayesreg.api.fit import fit
from bayesreg.api.simulation.checkpoint import Checkpoint
from bayesreg.api.simulation.trial import RESERVED, Analysis, Outcome, Trial
from bayesreg.design import caller_scope, parse
from bayesreg.design.expressions import syntax_tree
from bayesreg.errors import ModelError, listing, unknown, warn
from bayesreg.options import Options, read_options
from bayesreg.results.result import Result
from bayesreg.runtime import limits
from bayesreg.runtime.arguments import whole_number
from bayesreg.runtime.workers import Failure, run_batches

DEFAULTS = {"nbi": 200, "nmc": 5000}
"""Error between replicates dwarfs that within one. A single chain from the mode, tuned beforehand, has no burn-in."""
_MOST_EXTENSIONS = 3
"""Unless `nmc` is given, a chain whose ESS is short goes on up to this many times."""


def simulate(
    formula: str,
    generate: Callable[[np.random.Generator], Any],
    replicates: int | Iterable[int],
    *,
    prob: Mapping[str, str] | None = None,
    keep: Callable[[Result], Mapping[str, Any]] | None = None,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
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
    checkpoint
        A file in which finished replicates are kept as the run goes. The same call resumes from it.
    fit_options
        As for `fit`. `bayes` is on by default, with `nbi=200`, `nmc=5000` (more where the ESS is under
        2,000) and the fastest exact sampler.

    Returns
    -------
    A frame with a row per fit, indexed by `Replicate` and any `Look`: a column per name, then `Notes` and `Error`.
    After Ctrl-C it has the replicates that were finished.
    """
    allowed = [name for name in inspect.signature(fit).parameters if name not in ("formula", "data", "by", "executor")]
    for name in fit_options:
        if name not in allowed:
            raise unknown("argument of simulate:", name, [*allowed, "prob", "keep", "seed", "executor", "checkpoint"])
    if not isinstance(formula, str) or not callable(generate) or not (keep is None or callable(keep)):
        raise ModelError("simulate takes a formula, then a function generate(rng). keep, if given, is a function too.")
    bayes = fit_options.pop("bayes", True)
    sampled = bayes is not None and bayes is not False
    numbers, file = _numbers(replicates), None if checkpoint is None else Checkpoint(checkpoint)
    options = _options(bayes if sampled else True, seed, file.seed if file else None)
    extensions = _MOST_EXTENSIONS if sampled and "nmc" not in options.given else 0
    from_mode = options.nchain == 1 and not (options.initial or options.initialmle or options.keep_burnin)
    options = read_options(DEFAULTS | ({"nbi": 0} if from_mode else {}) | options.given)
    conditions = _conditions(prob, keep is not None, sampled)
    family, link = families.find(fit_options.pop("family", "normal")), fit_options.pop("link", None)
    parsed, variables = parse(formula), caller_scope()
    names = [name.text for name in (*parsed.left_names, *parsed.right_names) if name.role != "column"]
    scope = {name: variables[name] for name in names if name in variables}
    trial = Trial(
        formula,
        generate,
        scope,
        Analysis(family, link, fit_options, options if sampled else None, extensions),
        conditions,
        keep,
        options.seed,
    )
    if len(numbers) > 1:
        trial.require_randomness_from_rng()
    trial = trial.with_fixed_analysis()
    outcomes: dict[int, Outcome | Failure] = file.resume(options.seed, trial.fingerprint()) if file else {}

    def finished(batch: Sequence[int], results: list[Outcome | Failure]) -> None:
        nonlocal file
        outcomes.update(zip(batch, results))
        if file:
            try:
                file.append({number: row for number, row in zip(batch, results) if not isinstance(row, Failure)})
            except OSError as error:  # The run goes on, so that nothing is lost.
                warn(f"Cannot write the checkpoint {file.path} ({error}), so the rest of this run is not kept in it.")
                file = None

    try:
        waiting = [number for number in numbers if number not in outcomes] if outcomes else numbers
        run_batches(trial, waiting, executor, options.progress, finished)
    except KeyboardInterrupt:
        if not (done := [number for number in numbers if number in outcomes]):
            raise
        remedy = "Repeat the call to resume." if file else "To be able to resume a run, give checkpoint=."
        warn(f"Interrupted: the table has only {len(done):,} of the {len(numbers):,} replicates. {remedy}")
        numbers = done
    table = _table({number: outcomes[number] for number in numbers}, list(conditions))
    table.attrs["seed"] = options.seed
    _report(table)
    return table


def _options(bayes: Any, seed: int | None, earlier_seed: int | None) -> Options:
    """`earlier_seed` is that of the run which is resumed."""
    options = read_options(bayes)
    if options.outpost:
        raise ModelError("simulate keeps no draws, so it takes no outpost. Record what you need with keep=.")
    in_bayes = bayes is not True and any(str(key).lower() == "seed" and bayes[key] is not None for key in bayes)
    if seed is not None and in_bayes:
        raise ModelError("Give the seed once: as seed=, or in bayes.")
    if seed is None and not in_bayes:
        seed = earlier_seed
    return read_options(options.given | ({} if seed is None else {"seed": seed}))


def _conditions(prob: Any, keeps: bool, sampled: bool) -> dict[str, str]:
    prob = {} if prob is None else prob
    if not isinstance(prob, Mapping) or not all(isinstance(expr, str) for expr in prob.values()):
        raise ModelError(f"prob= takes a dict such as {{'better': 'arm > 0'}}, not {prob!r}.")
    if not prob and not keeps:
        raise ModelError("There is nothing to record. Give prob={name: condition}, or keep=.")
    if prob and not sampled:
        raise ModelError("prob= needs a posterior. Leave out bayes=None.")
    if clash := [name for name in prob if name in RESERVED]:
        raise ModelError(f"The results need the name {listing(clash)} for themselves. Choose another in prob=.")
    for expr in prob.values():
        syntax_tree(expr)
    return dict(prob)


def _numbers(replicates: Any) -> Sequence[int]:
    if isinstance(replicates, str) or not isinstance(replicates, Iterable):
        replicates = range(whole_number(replicates, "replicates", 1))
    most = limits.REPLICATES
    given = replicates[: most + 1] if isinstance(replicates, range) else list(itertools.islice(replicates, most + 1))
    if len(given) > most:
        raise ModelError(
            f"One call runs at most {most:,} replicates, which give a power to within 0.0002. For more, divide their "
            "numbers among several calls."
        )
    numbers = [whole_number(number, "A replicate's number", 0) for number in given]
    if not numbers or len(set(numbers)) < len(numbers):
        raise ModelError("A list of replicates must have at least one number, and none twice.")
    return numbers


def _table(outcomes: Mapping[int, Outcome | Failure], names: list[str]) -> pd.DataFrame:
    replicates, looks, rows = [], [], []
    for number, outcome in outcomes.items():
        if isinstance(outcome, Failure):
            outcome = [(None, {"Notes": "", "Error": outcome.message})]
        for look, row in outcome:
            replicates.append(number)
            looks.append(look)
            rows.append(row)
    index = pd.Index(replicates, name="Replicate")
    if any(look is not None for look in looks):
        order = pd.Index(list(dict.fromkeys(look for look in looks if look is not None)), tupleize_cols=False)
        codes = order.get_indexer(pd.Index(looks, dtype=object, tupleize_cols=False))
        index = pd.MultiIndex([index.unique(), order], [index.factorize()[0], codes], names=["Replicate", "Look"])
    table = pd.DataFrame(rows, index)
    kept = [name for name in table.columns if name not in RESERVED and name not in names]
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
