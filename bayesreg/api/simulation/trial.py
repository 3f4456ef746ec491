"""One replicate of a simulation: its data, its fits and what is recorded of them."""

import contextlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.api.fit import fit_model
from bayesreg.design import gather
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.families import Family
from bayesreg.inference.analysis import Posterior, Request
from bayesreg.model.likelihood import FixedFit
from bayesreg.options import Options
from bayesreg.posterior.convergence import least_ess
from bayesreg.posterior.queries import share_holding
from bayesreg.priors.joint import JointPrior
from bayesreg.results.result import Result
from bayesreg.runtime.streams import derived_seed, stream
from bayesreg.runtime.workers import Failure

RESERVED = ("Replicate", "Look", "Notes", "Error")
_ENOUGH_ESS = 2000
"""It gives a probability near 0.975 a Monte Carlo error of 0.0035."""
_MOST_PILOTS = 10
"""How many data sets are tried in search of an ordinary one, from which to take the defaults."""
_SEPARATION_PILOTS, _PILOT_ROWS = 100, 200_000
"""How many are tried for separation, and their rows in all. A hundred seldom miss what 3% of replicates would have."""
_SPARSE_ERROR = 0.3
"""Of a predictor. A cell with a smaller error expects over ten events, and is next to never empty."""

type Outcome = list[tuple[Hashable, dict[str, Any]]]
"""Each look's name, or None if there are no looks, with its row."""


@dataclass(frozen=True)
class Analysis:
    """How each data set is fitted."""

    family: Family
    link: str | None
    arguments: dict[str, Any]
    options: Options | None
    extensions: int
    """How often a chain may go on while its ESS is short."""
    pilot_prior: JointPrior | None = None
    """The prior of a pilot data set, whose defaults every replicate takes."""


@dataclass(frozen=True)
class Trial:
    """All that a worker needs to run any one replicate."""

    formula: str
    generate: Callable[[np.random.Generator], Any]
    scope: dict[str, Any]
    analysis: Analysis
    prob: dict[str, str]
    keep: Callable[[Result], Mapping[str, Any]] | None
    seed: int

    def __call__(self, replicate: int) -> Outcome:
        looks = self._looks(np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(replicate, 0))))
        return [
            (look, self._row(data, derived_seed(self.seed, replicate, k)))
            for k, (look, data) in enumerate(looks.items())
        ]

    def _looks(self, rng: np.random.Generator) -> Mapping[Hashable, Any]:
        data = self.generate(rng)
        has_looks = isinstance(data, Mapping) and any(
            isinstance(v, Mapping) or hasattr(v, "columns") for v in data.values()
        )
        return data if has_looks else {None: data}

    def _request(self, data: Any) -> Request:
        if data is None:
            raise ModelError("generate returned None. It must return the data.")
        analysis = self.analysis
        spec = gather(self.formula, data, self.scope, analysis.family.columns, **analysis.arguments)
        return Request(spec, analysis.family, analysis.link)

    def _row(self, data: Any, seed: int) -> dict[str, Any]:
        notes = Notes(quiet=True)
        try:
            result = self._fit(self._request(data), seed, notes)
            notes = result.notes
            row = {name: share_holding(result.draws, expr) for name, expr in self.prob.items()} | self._kept(result)
        except Exception as error:
            row = {"Error": Failure.of(error).message}
        return row | {"Notes": " ".join(notes)}

    def _fit(self, request: Request, seed: int, notes: Notes) -> Result:
        analysis, model = self.analysis, request.model(notes)
        if analysis.options is None:
            return fit_model(model, None, request)
        options = replace(analysis.options.reseeded(seed), fastest=True)
        model = model.for_options(options)
        before = len(notes)
        prior = model.prior(options)
        if analysis.pilot_prior:
            try:
                prior = prior.with_defaults_of(analysis.pilot_prior)
            except ModelError:
                del notes[before:]  # They tell of a prior that is not used.
                raise
        result = Result(model, Posterior.sample(model, options, prior), notes, request)._judged()
        for _ in range(0 if result.independent else analysis.extensions):
            if all(least_ess(chains, _ENOUGH_ESS) >= _ENOUGH_ESS for chains in result.chains.values()):
                break
            result = result.extend(options.nmc)
        return result

    def _kept(self, result: Result) -> dict[str, Any]:
        values = self.keep(result) if self.keep else {}
        if not isinstance(values, Mapping | pd.Series):
            raise ModelError(f"keep must return a dict, not a {type(values).__name__}.")
        if clash := [name for name in dict(values) if name in RESERVED or name in self.prob]:
            raise ModelError(f"keep returned {listing(clash)}, which is already a column. Choose another name.")
        return dict(values)

    # Before the first replicate. Pilot data sets have streams of their own, so no replicate depends on another.

    def _pilot(self, rng: np.random.Generator) -> Request | None:
        """The last look of a data set. A failure is left for the replicates to report."""
        with contextlib.suppress(Exception):
            return self._request(list(self._looks(rng).values())[-1])
        return None

    def _pilot_digest(self, rng: np.random.Generator) -> int | None:
        request = self._pilot(rng)
        if request is None:
            return None
        return derived_seed(0, pd.util.hash_pandas_object(request.spec.data, index=False).to_numpy())

    def require_randomness_from_rng(self) -> None:
        """Any other source of randomness is copied to each worker, which then repeats the others' data."""
        first, again, other = (stream(self.seed, "pilot", k) for k in (0, 0, 1))
        digest, repeated, different = map(self._pilot_digest, (first, again, other))
        remedy = "Draw everything from its argument, as in rng.normal(size=n), or with SciPy's random_state=rng."
        if digest != repeated and None not in (digest, repeated):
            raise ModelError(
                "generate gave different data from the same rng, so it has another source of randomness, or keeps "
                f"state. Workers would repeat one another's data, and no replicate could be replayed. {remedy}"
            )
        untouched = first.bit_generator.state == stream(self.seed, "pilot", 0).bit_generator.state
        if digest is not None and digest == different and untouched:
            raise ModelError(f"generate ignores its rng, so every replicate would have the same data. {remedy}")

    def with_fixed_analysis(self) -> Trial:
        """The trial with every choice that `fit` makes from the data made once, from a pilot data set.

        The safest that any pilot needs is taken: a prior that suits separated data, or Efron's method for ties. Beyond
        that, a pilot whose fit has notes may have forced an unusual default, so one with the fewest is taken.
        """
        if (options := self.analysis.options) is None:
            return self
        found: dict[tuple[int, bool, int], Analysis] = {}
        number, wanted, sparse = 0, _MOST_PILOTS, False
        while number < wanted:
            notes, request = Notes(quiet=True), self._pilot(stream(self.seed, "pilot", number))
            number += 1
            if request is None:
                continue
            with contextlib.suppress(ModelError):
                model = request.model(notes).for_options(options)
                prior, likelihood = model.prior(options), model.likelihood
                flat = 0 if prior.jeffreys else int(prior.improper[: prior.coefficients].sum())
                analysis = replace(self.analysis, family=request.settled(model).family, pilot_prior=prior)
                found.setdefault((flat, not likelihood.chosen_for_safety, len(notes)), analysis)
                sparse = sparse or (likelihood.mends_separation and _has_sparse_cell(model.fixed_fit))
                may_separate = sparse and min(found)[0] > 0
                wanted = min(_SEPARATION_PILOTS if may_separate else _MOST_PILOTS, _PILOT_ROWS // model.size)
        return replace(self, analysis=found[min(found)]) if found else self

    def fingerprint(self) -> int:
        """What a resumed run must share with the first. The data of some pilots stand for `generate`."""
        analysis, options = self.analysis, self.analysis.options
        settings = {} if options is None else {key: v for key, v in options.given.items() if key != "progress"}
        data = [self._pilot_digest(stream(self.seed, "pilot", number)) for number in range(_MOST_PILOTS)]
        constants = {name: value for name, value in self.scope.items() if np.isscalar(value)}
        parts = [sorted(part.items()) for part in (analysis.arguments, settings, self.prob, constants)]
        return derived_seed(self.seed, self.formula, analysis.family, analysis.link, repr(parts), data, not self.keep)


def _has_sparse_cell(fit: FixedFit) -> bool:
    matrix = fit.fixed.columns.matrix
    return not (np.vecdot(matrix @ fit.ml.covariance[: fit.p, : fit.p], matrix) < _SPARSE_ERROR**2).all()
