"""What can be done with any frame of draws: tables, a verdict, probabilities and derived quantities."""

import copy
import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import pandas as pd

from bayesreg.errors import ModelError, Notes
from bayesreg.io.inputs import inputs_of
from bayesreg.io.tables import as_frame, unambiguous
from bayesreg.options import TableOptions
from bayesreg.posterior import convergence, queries
from bayesreg.posterior.draws import BOOKKEEPING, by_chain, chain_order, flattened
from bayesreg.posterior.queries import Probability
from bayesreg.posterior.tables import Builder, PosteriorTables, Tables
from bayesreg.report import html, text
from bayesreg.report.plots import kinds
from bayesreg.report.plots.traces import Traces
from bayesreg.results.exports import Exports
from bayesreg.runtime.arrays import Floats, Ints
lazy from bayesreg.report.plots.figure import Figure


class Verdict(NamedTuple):
    converged: bool
    text: str


class Summary(Exports):
    """Draws with their tables. Printing it gives the report."""

    independent = False
    """Whether the draws are exact and independent, and so need no test of convergence."""
    divergences = 0
    _source: Summary | None = None
    """The result that these draws were taken from, which knows more of them than they show."""
    _verdict_note: str | None = None
    """The note that a failed verdict added, on these draws or on those that they came from."""

    def __init__(self, draws: pd.DataFrame | None, table_options: TableOptions, notes: Notes) -> None:
        self._draws, self.table_options, self.notes = draws, table_options, notes
        self.derived: dict[str, str] = {}
        self._inputs = inputs_of(draws)

    @property
    def draws(self) -> pd.DataFrame:
        """The draws themselves, which nothing may change."""
        if self._draws is None:
            raise ModelError("This fit has no posterior. Fit it with bayes=True.")
        return self._draws

    @property
    def outpost(self) -> pd.DataFrame:
        """The draws: `Iteration`, `Chain`, a column per parameter, `LogLike` and `LogPost`."""
        return self.draws.copy()

    @functools.cached_property
    def chains(self) -> dict[str, Floats]:
        """Each parameter's draws, with a row per chain."""
        return by_chain(self.draws, self._order)

    @functools.cached_property
    def _order(self) -> Ints:
        """The positions of each chain's rows in the draws."""
        return chain_order(self.draws)

    @functools.cached_property
    def tables(self) -> Tables:
        """Each table of the report as an unrounded DataFrame, under SAS's ODS name."""
        return Tables(self._builders())

    def _builders(self) -> dict[str, Builder]:
        builders = PosteriorTables(self.chains, self.table_options, self._tail_indices).builders()
        return builders | {"Convergence": lambda: convergence.table(self.chains)}

    @functools.cached_property
    def _tail_indices(self) -> Mapping[str, float]:
        """The order from which theory shows a parameter's moments to be infinite."""
        return self._source._tail_indices if self._source else {}

    def _complaints(self) -> list[str]:
        measured = self.tables["Convergence"]
        undefined = [name for name in self.derived if measured.loc[name].isna().any()]  # A condition never met, say.
        found = convergence.complaints(measured.drop(undefined), self.divergences)
        return found or (self._source._complaints() if self._source else [])

    def _measures(self) -> list[pd.DataFrame]:
        """The R-hat and ESS of everything that was sampled: the draws' columns and any random effects."""
        own = [self.tables[name] for name in ("Convergence", "EffectConvergence") if name in self.tables]
        return own + (self._source._measures() if self._source else [])

    @functools.cached_property
    def _verdict(self) -> Verdict:
        if self._draws is None:
            return Verdict(False, "")
        if self.independent:
            return Verdict(True, "Converged: the draws are exact and independent.")
        if complaints := self._complaints():
            advice = "Do not rely on these results. Raise nmc and nbi, or use stronger priors."
            line = f"NOT CONVERGED: {'; '.join(complaints)}. {advice}"
            if self._verdict_note and self._verdict_note != line and self._verdict_note in self.notes:
                self.notes.remove(self._verdict_note)
            self._verdict_note = line
            self.notes.add(line)
            return Verdict(False, line)
        measured = pd.concat(self._measures())
        most, least = measured["Rhat"].max(), measured[["BulkESS", "TailESS"]].min(axis=None)
        line = f"Converged: R-hat is at most {most:.3f}, and the bulk and tail ESS at least {least:,.0f}."
        return Verdict(True, line)

    @property
    def verdict(self) -> str:
        """One line on convergence."""
        return self._verdict.text

    @verdict.setter
    def verdict(self, saved: str) -> None:
        """A saved result records its verdict as this line alone."""
        self._verdict = Verdict(saved.startswith("Converged"), saved)
        self._verdict_note = saved

    def _unconverged_notes(self) -> set[str]:
        return {self._verdict_note} if self._verdict_note else set()

    @property
    def converged(self) -> bool:
        """Every R-hat is under 1.01, the bulk and tail ESS are at least 400, and no trajectory diverged."""
        return self.draws is not None and self._verdict.converged

    def _judged(self) -> Self:
        """Warn now if the chains have not converged. Where they plainly have, the exact measures can wait."""
        if (
            self._draws is not None
            and not self.independent
            and (self.divergences or not convergence.plainly_converged(self.chains))
        ):
            _ = self.verdict
        return self

    def prob(self, expr: str) -> Probability:
        """The posterior probability of a condition such as "x > 0", with its Monte Carlo error as `.mcse`."""
        return queries.probability(self.draws, expr, self.independent, self._order)

    def derive(self, /, **expressions: str) -> Self:
        """A result with more columns, as in `derive(HR="exp(trt)")`. An expression may use those before it."""
        draws = self.draws.copy()
        for name, expression in expressions.items():
            if name in draws or name in BOOKKEEPING:
                raise ModelError(f"The name {name} is taken in the draws. Choose another name.")
            place = list(draws).index("LogLike") if "LogLike" in draws else draws.shape[1]
            draws.insert(place, name, queries.derived(draws, expression))
        new = self._with_draws(draws)
        new.derived = self.derived | expressions
        return new

    def _with_draws(self, draws: pd.DataFrame) -> Self:
        """A copy with nothing cached."""
        new = copy.copy(self)
        for name, member in inspect.getmembers(type(new)):
            if isinstance(member, functools.cached_property):
                vars(new).pop(name, None)
        new._draws, new.notes = draws, Notes(self.notes, self.notes.quiet)
        return new

    def plot(
        self,
        kind: str = "panel",
        parameters: str | Sequence[str] | None = None,
        by_chain: bool = False,
        alpha: float = 0.05,
        **own: Any,
    ) -> Figure:
        """A matplotlib figure. A notebook displays it; in a script, call its `show()` or `savefig(path)`.

        Parameters
        ----------
        kind
            `panel`, `trace`, `autocorr`, `density`, `intervals`, `pairs`, `bgr`, `quantiles`, `prior`, `logpost`, or
            one of the model's own.
        parameters
            Names, or terms such as a factor's. By default, as many as fit one figure.
        by_chain
            Draw each chain apart.
        alpha
            Intervals hold 1 - alpha of the posterior.
        own
            The kind's own options, such as `lags` for `autocorr`.
        """
        given = {"parameters": parameters, "by_chain": by_chain, "alpha": alpha, **own}
        return kinds.draw(self._own_plots(), self._traces, kind, given)

    def _traces(self) -> Traces:
        return Traces.of(self.draws)

    def _own_plots(self) -> dict[str, kinds.Plot]:
        """A subclass's further kinds of plot. Each takes the keywords that the user gave, and returns a figure."""
        return {}

    def _printed(self) -> dict[str, pd.DataFrame]:
        return {name: self.tables[name] for name in self.tables if name != "Convergence" or not self.independent}

    def __str__(self) -> str:
        return text.render(self._printed(), self.verdict, self.notes)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html.render(self._printed(), self.verdict, self.notes)


def frame_of_draws(draws: Any) -> pd.DataFrame:
    """Draws given as a result, a frame or a file's path."""
    if isinstance(draws, Summary):
        return draws.draws
    given = unambiguous(as_frame(draws))
    frame = flattened(given).copy()
    frame.attrs = {"inputs": inputs} if (inputs := inputs_of(given)) else {}
    return frame
