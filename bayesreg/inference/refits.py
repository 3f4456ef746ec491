"""Sampling a fitted model again under other options, leaving the first fit as it was."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from bayesreg.errors import Notes
from bayesreg.inference.analysis import Posterior
from bayesreg.model.base import HoldsPriors
from bayesreg.options import Options, TableOptions
from bayesreg.posterior.queries import Probability
from bayesreg.runtime.arrays import Floats


def refit_options(options: Options, changes: Mapping[str, Any]) -> Options:
    """The first fit's starting values are dropped, as another prior may not allow them."""
    fresh = options.updated(initial=None, initialmle=None, keep_burnin=None, nchain=options.nchain)
    return replace(fresh.updated(**changes), fastest=True)


def refit(posterior: Posterior, changes: Mapping[str, Any]) -> Posterior:
    """The new posterior's model shares the data and the maximum likelihood fit, but has quiet notes of its own."""
    model, changes = posterior.model, dict(changes)
    for key in ("prior", "priors"):  # As `proportion` and `mcmc` take them.
        if key in changes and isinstance(model, HoldsPriors):
            model = model.with_priors(changes.pop(key))
    options = refit_options(posterior.options, changes)
    return Posterior.sample(model.with_notes(Notes(quiet=True)).for_options(options), options)


class Refitted(Protocol):
    """What a table of refits reads from each one's result."""

    notes: Notes
    table_options: TableOptions

    @property
    def chains(self) -> Mapping[str, Floats]: ...

    @property
    def _tail_indices(self) -> Mapping[str, float]: ...

    def prob(self, expr: str) -> Probability: ...
