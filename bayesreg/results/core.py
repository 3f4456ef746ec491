"""What every fit has: its tables, and chains that can go on."""

import functools
from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, Notes
from bayesreg.inference.analysis import Posterior, Request
from bayesreg.io.inputs import inputs_of
from bayesreg.io.output import DrawsFile
from bayesreg.model.base import Model
from bayesreg.options import TableOptions
from bayesreg.posterior.tables import Builder
from bayesreg.results import fit_tables
from bayesreg.results.summary import Summary
from bayesreg.runtime.arguments import whole_number
from bayesreg.runtime.arrays import Ints


class Fitted(Summary):
    """A fitted model. Print it for the report."""

    _draws_file: DrawsFile | None = None

    def __init__(self, model: Model, posterior: Posterior | None, notes: Notes, request: Request | None = None) -> None:
        draws = posterior.frame(posterior.run.draws) if posterior else None
        super().__init__(draws, posterior.options.tables if posterior else TableOptions(), notes)
        self.model, self._posterior, self.request = model, posterior, request and request.settled(model)
        if request:
            self._inputs = inputs_of(request.spec.data)
        if posterior:
            self.independent, self.divergences = posterior.run.independent, posterior.run.divergences

    @property
    def posterior(self) -> Posterior:
        if self._posterior is None:
            raise ModelError("This fit has no posterior. Fit it with bayes=True.")
        return self._posterior

    @property
    def burnin(self) -> pd.DataFrame:
        """The burn-in draws, in the form of `outpost`. They are never summarised."""
        if self.posterior.run.burnin is None:
            raise ModelError("The burn-in was not kept. Fit with keep_burnin=True.")
        return self.posterior.frame(self.posterior.run.burnin)

    @functools.cached_property
    def _order(self) -> Ints:
        return np.arange(len(self.draws)).reshape(self.posterior.options.nchain, -1)

    @functools.cached_property
    def _tail_indices(self) -> Mapping[str, float]:
        return self.model.tail_indices(self.posterior.prior)

    def _builders(self) -> dict[str, Builder]:
        model, posterior = self.model, self._posterior
        builders: dict[str, Builder] = {"ModelInfo": lambda: fit_tables.model_information(model, posterior)}
        builders |= model.tables(self.table_options.alpha[0])
        if posterior is None:
            return builders | {"FitStatistics": lambda: fit_tables.likelihood_statistics(model)}
        builders |= {name: table.copy for name, table in model.prior_tables(posterior.prior).items()}
        builders["InitialValues"] = lambda: fit_tables.initial_values(posterior)
        builders["FitStatistics"] = lambda: fit_tables.deviance_statistics(posterior, self._tail_indices)
        if not model.parameters:
            return {
                name: build for name, build in builders.items() if name not in ("ParameterEstimates", "InitialValues")
            }
        return builders | super()._builders() | model.posterior_tables(posterior.run.draws.x)

    def _complaints(self) -> list[str]:
        return super()._complaints() + self.model.complaints(self.posterior.run.draws.x)

    def extend(self, nmc: int) -> Self:
        """A result whose chains have gone on for `nmc` more iterations each. It rewrites the `outpost` file."""
        posterior = self.posterior.extended(whole_number(nmc, "nmc", 1))
        outdated = {*self._unconverged_notes(), *(self._draws_file.failures if self._draws_file else ())}
        notes = Notes((note for note in self.notes if note not in outdated), self.notes.quiet)
        longer = type(self)(self.model, posterior, notes, self.request).derive(**self.derived)
        longer._inputs = self._inputs
        return longer._written_to(self._draws_file)._judged()

    def _written_to(self, file: DrawsFile | None) -> Self:
        self._draws_file = file
        if file:
            file.write(self.draws, self.notes)
        return self
