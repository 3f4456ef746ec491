"""`summarize` and `prob`: tables and probabilities from any draws."""

from typing import Any

import pandas as pd

from bayesreg.errors import Notes
from bayesreg.options import TableOptions, read_table_options
from bayesreg.posterior import queries
from bayesreg.results.by_groups import ByGroups, group_columns, unstacked
from bayesreg.results.summary import Summary, frame_of_draws


def summarize(draws: Any, **table_options: Any) -> Any:
    """The tables of draws: a frame, a file or a result. It takes `diagnostics`, `statistics`, `alpha` and `percent`.

    It returns a `Summary` or, for the draws of `by=`, a `ByGroups` of them.
    """
    options = read_table_options(table_options)
    source = _source_of(draws)
    if not isinstance(source, ByGroups):
        return _summary(source, options)
    return source._with(source._each(lambda group: _summary(group, options)), source._meanings, brief=False)


def prob(draws: Any, expr: str) -> Any:
    """The probability of a condition, such as "x > 0", in draws or their file. For those of `by=`, a table of them."""
    source = _source_of(draws)
    return queries.probability(source, expr) if isinstance(source, pd.DataFrame) else source.prob(expr)


def _source_of(draws: Any) -> Summary | ByGroups[Summary] | pd.DataFrame:
    if isinstance(draws, Summary | ByGroups):
        return draws
    frame = frame_of_draws(draws)
    if not (by := group_columns(frame)):
        return frame
    frames, meanings = unstacked(frame, by)
    groups = {key: Summary(own, TableOptions(), Notes(quiet=True)) for key, own in frames.items()}
    return ByGroups(by, groups, Notes(), meanings=meanings)


def _summary(source: Summary | pd.DataFrame, options: TableOptions) -> Summary:
    if isinstance(source, pd.DataFrame):
        return Summary(source, options, Notes())._judged()
    summary = Summary(source.draws, options, Notes(source.notes))
    summary._source, summary.derived, summary._inputs = source, source.derived, source._inputs
    summary.independent, summary.divergences = source.independent, source.divergences
    summary._verdict_note = source._verdict_note
    return summary._judged()
