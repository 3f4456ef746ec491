"""Choice shares: the probabilities of being chosen, summed by kind of alternative and averaged over the sets."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
lazy from scipy.stats import qmc

from bayesreg.errors import ModelError
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.prediction import (
    frequencies,
    includes_missing,
    presented,
    require_room,
    total_codes,
    totals,
)
from bayesreg.inference.predict.predictor import BLOCK, Predictor, in_blocks, regression
from bayesreg.io.tables import as_frame
from bayesreg.likelihoods.choice.sets import ChoiceDistribution
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.streams import stream

_POINTS, _FEWEST_POINTS = 4096, 16
"""The Sobol points that stand for the population: in all, and at least for each set. The sets have different points,
so their errors average out."""


def shares(posterior: Posterior, by: str, new: Any, effects: str, draws: bool) -> pd.DataFrame:
    model = regression(posterior.model, "A share").predictive
    choice, design = model.distribution, model.design
    if not isinstance(choice, ChoiceDistribution):
        raise ModelError("Choice shares are for families.Choice.")
    if not isinstance(by, str):
        raise ModelError("shares takes first the column that names the alternatives, as in shares('mode', new).")
    frame = None if new is None else as_frame(new)
    if frame is not None and effects == "new":  # The population's shares need no subject.
        unnamed = [name for name in choice.subjects if name in design.columns and name not in frame]
        frame = frame.assign(**{name: design.frame[name].iloc[0] for name in unnamed})
    predictor = Predictor.of(posterior, frame, "mean", effects)
    if frame is not None:
        model.require_estimable(predictor.rows)
    codes, labels = total_codes(by, predictor, frame)
    require_room(len(labels), len(predictor.x))
    freq, sets = frequencies(predictor), choice.sets(predictor.rows)
    each = np.bincount(sets, freq) / np.bincount(sets)
    if (freq != each[sets]).any() or not each.any():
        raise ModelError(
            "A frequency repeats a whole choice set, so it must be the same in all its rows, and not all 0."
        )
    subjects = [group for group in predictor.rows.groups if group.name in choice.subjects]
    if any(effects == "new" or group.is_new.any() for group in subjects):
        sums = _population_totals(predictor, choice, codes, each)
    else:
        sums = np.vstack(list(totals(predictor, codes, len(labels))))
    notes = ["These are the whole population's shares." if subjects and effects == "new" else predictor.effects_note]
    missing, reason = includes_missing(predictor, codes), predictor.missing_note
    return presented(
        posterior, sums / each.sum(), labels, "Choice Shares", draws, notes=notes, missing=missing, reason=reason
    )


def _population_totals(predictor: Predictor, choice: ChoiceDistribution, codes: Ints, freq: Floats) -> Floats:
    """Each code's expected choices in each draw, with the coefficients of subjects who were not fitted integrated out.

    `freq` has a value for each set.
    """
    known, slopes, root = _split_effects(predictor, choice)
    sets = choice.sets(predictor.rows)
    members = np.split(np.argsort(sets, kind="stable"), np.cumsum(np.bincount(sets))[:-1])
    points = _normal_points(freq, slopes.shape[1], stream(predictor.seed, "population"))

    def probabilities(k: int) -> Floats:
        utility = known.link(members[k]).T[:, None]
        spread = np.tensordot(slopes[members[k]], root, 1)  # By alternative, standard normal coordinate and draw.
        step = max(1, BLOCK // utility.size)
        batches = (points[k, start : start + step] for start in range(0, points.shape[1], step))
        return sum(special.softmax(utility + batch @ spread, axis=0).sum(axis=1) for batch in batches) / points.shape[1]

    def of_sets(part: slice) -> list[tuple[Ints, Floats]]:
        return [(members[k], freq[k] * probabilities(k)) for k in range(part.start, part.stop) if freq[k]]

    sums = np.zeros((codes.max() + 1, len(predictor.x)))
    for block in in_blocks(of_sets, len(members), len(predictor.x) * max(map(len, members))):
        for rows, expected in block:
            np.add.at(sums, codes[rows], expected)
    return sums


def _split_effects(predictor: Predictor, choice: ChoiceDistribution) -> tuple[Predictor, Floats, Floats]:
    """The predictor without the unknown subjects' effects; the columns that those multiply, 0 for a known subject; and
    the root of their covariance, with the draws on the last axis."""
    model, groups = predictor.model, list(predictor.rows.groups)
    assert model.random is not None
    columns: dict[tuple[str, str], Floats] = {}
    for j, group in enumerate(groups):
        if group.name in choice.subjects:
            unknown = group.is_new | (predictor.effects == "new")
            columns |= {(group.name, e): np.where(unknown, z, 0.0) for e, z in zip(group.effects, group.matrix.T)}
            matrix = np.where(unknown[:, None], 0.0, group.matrix)
            groups[j] = replace(group, codes=np.where(unknown, 0, group.codes), matrix=matrix)
    factors = [factor for factor in model.random.factors if factor.name in choice.subjects]
    slopes = np.column_stack([columns[factor.name, effect] for factor in factors for effect in factor.effects])
    root, start = np.zeros((slopes.shape[1], slopes.shape[1], len(predictor.x))), 0
    for factor in factors:
        own = slice(start, start + factor.width)
        root[own, own], start = np.moveaxis(factor.root(predictor.x), 0, -1), own.stop
    return replace(predictor, rows=replace(predictor.rows, groups=groups), effects="fitted"), slopes, root


def _normal_points(freq: Floats, width: int, rng: np.random.Generator) -> Floats:
    """By set, point and coordinate. Each set has a power of two of them, which Sobol's sequence spreads evenly."""
    effective_sets = freq.sum() ** 2 / (freq**2).sum()
    count = 2 ** math.ceil(math.log2(max(_POINTS / effective_sets, _FEWEST_POINTS)))
    uniform = qmc.Sobol(width, bits=52, rng=rng).random_base2(math.ceil(math.log2(count * len(freq))))
    return np.asarray(special.ndtri(uniform[: count * len(freq)])).reshape(len(freq), count, width)
