"""How far a borrowed prior's weight can fall before a decision changes."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, unknown, warn
from bayesreg.inference.refits import Refitted
from bayesreg.options import Options
from bayesreg.posterior.queries import MonteCarlo, Probability
from bayesreg.priors import Mixture, Normal
from bayesreg.priors.borrowed import Borrowed, borrowed_parts
from bayesreg.priors.coefficients import as_prior
from bayesreg.report.findings import Findings
from bayesreg.report.plots import sensitivity as plots
from bayesreg.runtime.arguments import fraction

_OPTIONS, _REFINEMENTS = ("coeffprior", "hazardprior", "prior"), 2


def tipping_point(
    options: Options,
    refit: Callable[[Mapping[str, Any]], Refitted],
    prob: str,
    threshold: Any,
    over: str | None,
    values: Any,
) -> Findings:
    threshold, priors = fraction(threshold, "threshold"), _borrowed(options)
    mixed = all(isinstance(prior, Mixture) for prior in priors.values())
    over = ("weight" if mixed else "discount") if over is None else over
    if over not in ("weight", "discount"):
        raise unknown("value of over=:", over, ("weight", "discount"))
    if over == "weight" and not mixed:
        raise ModelError("over='weight' needs every borrowed prior to be inside a priors.Mixture.")
    found: dict[float, Probability] = {}
    notes: list[str] = []

    def evaluate(value: float) -> None:
        changes = {option: getattr(options, option) for option, _ in priors}
        for (option, key), prior in priors.items():
            new = _weighted(prior, value) if over == "weight" else _discounted(prior, value)
            if option == "prior":
                new = changes[option] | {key: new}
            elif key is not None:
                new = {name: part for name, part in (changes[option] | {key: new}).items() if part is not None} or None
            changes[option] = new
        try:
            result = refit(changes)
        except ModelError as error:
            if value:
                raise
            notes.append(f"With nothing borrowed there is no answer. {error}")
            return
        found[value] = result.prob(prob)
        for note in result.notes:
            notes.append(f"At a {over} of {value:.3g}: {note}")
            warn(notes[-1])

    for value in _grid(values):
        evaluate(value)
    for _ in range(_REFINEMENTS * (values is None)):
        if brackets := _brackets(found, threshold):
            evaluate(round(sum(brackets[0]) / 2, 12))
    grid, brackets = sorted(found, reverse=True), _brackets(found, threshold)
    table = pd.DataFrame({"Prob": [float(found[v]) for v in grid], "MCSE": [found[v].mcse for v in grid]}, grid)
    table = table.rename_axis(over.capitalize()).assign(Met=table["Prob"].to_numpy() >= threshold)
    crossing = _crossing(found, brackets[0], threshold) if brackets else MonteCarlo(math.nan)
    if brackets:
        side = "falls below" if table["Met"].iloc[0] else "rises to"
        verdict = f"As the {over} falls, P({prob}) {side} {threshold:g} at {crossing:.3f} (error {crossing.mcse:.2g})."
        verdict += " It crosses again further down, perhaps by Monte Carlo error alone." * (len(brackets) > 1)
    else:
        verdict = f"P({prob}) is {'at least' if table['Met'].all() else 'below'} {threshold:g} at every {over} tried."
    figure = functools.partial(plots.tipping, table, prob, threshold, crossing)
    findings = Findings.of(table, "Tipping Point", [verdict, *notes], figure)
    findings.crossing = crossing
    return findings


def _grid(values: Any) -> list[float]:
    try:
        grid = np.arange(11) / 10 if values is None else np.unique(np.asarray(values, float))
    except TypeError, ValueError:
        grid = np.empty(0)
    if len(grid) < 2 or not ((grid >= 0) & (grid <= 1)).all():
        raise ModelError(f"values= takes two or more numbers from 0 to 1, not {values!r}.")
    return list(grid[::-1].tolist())


def _borrowed(options: Options) -> dict[tuple[str, str | None], Any]:
    """By option and key: the priors from `as_prior`; failing those the mixtures; failing those the one normal prior."""
    entries: dict[tuple[str, str | None], Any] = {}
    for option in _OPTIONS:
        given = getattr(options, option)
        for key, prior in given.items() if isinstance(given, Mapping) else [(None, given)]:
            entries[option, key] = as_prior(prior) if isinstance(prior, pd.DataFrame) else prior
    marked = {place: prior for place, prior in entries.items() if any(borrowed_parts(prior))}
    mixtures = {place: prior for place, prior in entries.items() if isinstance(prior, Mixture)}
    normals = {place: prior for place, prior in entries.items() if isinstance(prior, Normal)}
    if not (marked or mixtures or len(normals) == 1):
        raise ModelError(
            "A tipping point needs a borrowed coeffprior or hazardprior: one from as_prior(), a priors.Mixture whose "
            "first part is the historical one, or a single priors.Normal."
        )
    return marked or mixtures or normals


def _historical(mixture: Mixture) -> np.ndarray:
    marked = np.array([isinstance(part, Borrowed) for part in mixture.priors])
    return marked if marked.any() else np.arange(len(marked)) == 0


def _weighted(mixture: Mixture, weight: float) -> Mixture:
    """The historical parts have this weight between them."""
    historical, shares = _historical(mixture), np.array(mixture.weights)
    if historical.all():
        raise ModelError("The Mixture has only borrowed parts. Add a vague one, or use over='discount'.")
    for side, total in ((historical, weight), (~historical, 1 - weight)):
        shares[side] = total * (shares[side] / shares[side].sum() if shares[side].any() else 1 / side.sum())
    return replace(mixture, weights=shares)


def _discounted(prior: Any, discount: float) -> Any:
    """At 0 a mixture keeps only its other parts, and any other prior gives way to the default."""
    if isinstance(prior, Mixture):
        if not discount:
            return None if _historical(prior).all() else _weighted(prior, 0.0)
        parts = [_discounted(part, discount) if old else part for part, old in zip(prior.priors, _historical(prior))]
        return replace(prior, priors=parts)
    if not isinstance(prior, Normal):
        raise ModelError(f"Only a normal prior can be discounted, not {prior!r}.")
    if not discount:
        return None
    if isinstance(prior, Borrowed):
        return replace(prior, cov=prior.cov * (prior.discount / discount), discount=discount)
    for name, power in (("sd", -0.5), ("var", -1), ("cov", -1), ("relvar", -1), ("precision", 1)):
        if (spread := getattr(prior, name)) is not None:
            return replace(prior, **{name: np.multiply(spread, discount**power)})
    raise ModelError("A Normal prior with no spread is vague, so there is nothing to discount.")


def _brackets(found: Mapping[float, float], threshold: float) -> list[tuple[float, float]]:
    """Neighbouring values with the decision different, from the highest down."""
    grid = sorted(found, reverse=True)
    return [(a, b) for a, b in itertools.pairwise(grid) if (found[a] >= threshold) != (found[b] >= threshold)]


def _crossing(found: Mapping[float, Probability], bracket: tuple[float, float], threshold: float) -> MonteCarlo:
    """By interpolation. Its error is half the range of values at which the probability is within one error."""
    a, b = bracket
    grid = sorted(found)
    fine = np.linspace(grid[0], grid[-1], 2001)
    near = np.abs(np.interp(fine, grid, [found[v] for v in grid]) - threshold) <= max(found[a].mcse, found[b].mcse)
    error = max(near.mean(), 1 / len(fine)) * (grid[-1] - grid[0]) / 2
    return MonteCarlo(b + (a - b) * (threshold - found[b]) / (found[a] - found[b]), float(error))
