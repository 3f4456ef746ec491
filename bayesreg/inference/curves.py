"""Survival curves and restricted mean survival times for new rows, draw by draw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..analysis import Posterior
from ..arrays import Floats, Ints
from ..design.columns import at_rows
from ..errors import ModelError, listing, warn
from ..models.survival.base import SurvivalModel
from ..models.survival.cox import CoxModel
from ..parallel import one_blas_thread, spread
from ..posterior.estimates import estimate_rows, estimate_table
from ..streams import stream
from .estimable import require_estimable
from .outcome import without_groups
from .prediction import require_room
from .predictor import Predictor
from .settings import predictors

MOST_TIMES = 200
_BLOCK = 2**20


def survival_model(posterior: Posterior, what: str) -> SurvivalModel:
    model = without_groups(posterior.model)
    if not isinstance(model, SurvivalModel):
        raise ModelError(f"{what} is for models of censored times, such as family='cox', 'piecewise' or 'weibull'.")
    return model


@dataclass(frozen=True)
class Subjects:
    """The rows that curves are wanted for. Results have axes for the draw, the row and the time."""

    model: SurvivalModel
    predictor: Predictor
    strata: Ints

    @classmethod
    def of(cls, posterior: Posterior, new: Any, effects: str, what: str) -> Subjects:
        model = survival_model(posterior, what)
        if new is None:
            if predictors(model.design):
                raise ModelError(f"{what} needs `new`: a frame with a row of covariates for each curve.")
            new = model.design.frame.iloc[:1].reset_index(drop=True)
        predictor = Predictor.of(posterior, new, "link", effects)
        require_estimable(predictor.model, predictor.rows, "a curve")
        strata = model.strata_of(predictor.rows)
        if isinstance(model, CoxModel) and (quiet := ~np.isin(strata, model.risk_sets.stratum)).any():
            warn(
                f"The stratum of {at_rows(quiet, predictor.rows.labels)} has no events, so its Cox curve stays at 1 "
                "with no band. That does not show that the risk is zero."
            )
        return cls(model, predictor, strata)

    @property
    def follow_up(self) -> Floats:
        """The last time at which anyone in each row's stratum was seen."""
        lower, upper, _ = self.model.bounds
        seen = pd.Series(np.where(upper < np.inf, upper, lower))
        return seen.groupby(self.model.strata).max().to_numpy()[self.strata]

    def default_times(self) -> Floats:
        """The event times in these strata, or evenly spaced ones of them if there are too many."""
        upper = self.model.bounds.upper[np.isin(self.model.strata, self.strata)]
        times = np.unique(upper[upper < np.inf])
        if not len(times):
            raise ModelError("These rows' strata have no events, so give the times.")
        return times[np.linspace(0, len(times) - 1, min(len(times), MOST_TIMES)).round().astype(int)]

    def survival(self, times: Floats) -> Floats:
        def parametric(eta: Floats, x: Floats, stratum: int) -> Floats:
            return np.exp(self.model.log_survival(eta, x, times, stratum))

        def steps(eta: Floats, moments: Floats, log_hazard: Floats) -> Floats:
            return np.asarray(np.exp(-np.exp(eta + log_hazard[:, np.searchsorted(moments, times, side="right")])))

        return self._each(parametric, steps, len(times))

    def restricted_mean(self, horizons: Floats) -> Floats:
        def parametric(eta: Floats, x: Floats, stratum: int) -> Floats:
            return np.hstack([self.model.restricted_mean(eta, x, h, np.array([stratum])) for h in horizons])

        def steps(eta: Floats, moments: Floats, log_hazard: Floats) -> Floats:
            edges = np.concatenate([[0.0], moments[moments < horizons.max()], [np.inf]])
            widths = np.diff(np.minimum(edges[:, None], horizons), axis=0)
            return np.asarray(np.exp(-np.exp(eta + log_hazard[:, : len(widths)])) @ widths)

        return self._each(parametric, steps, len(horizons))

    def _each(self, parametric: Callable[..., Floats], steps: Callable[..., Floats], width: int) -> Floats:
        """A block of draws at a time. A Cox model's baseline is the same in every call, so that answers agree."""
        model, predictor, x = self.model, self.predictor, self.predictor.x
        require_room(predictor.size * width, len(x))
        values, etas = np.empty((len(x), predictor.size, width)), predictor.link(slice(0, predictor.size))
        cox = isinstance(model, CoxModel)
        size = max(_BLOCK // model.size, 8) if cox else max(len(x) // 2, 1)
        fitted = model.design.rows()

        def fill(start: int) -> None:
            part = slice(start, start + size)
            if isinstance(model, CoxModel):
                rng = stream(predictor.seed, "baseline", start)
                eta = predictor.model.linear_predictor(x[part], fitted, slice(0, model.size))
                baselines = model.draw_baselines(eta, np.unique(self.strata), rng)
            with np.errstate(over="ignore"):
                for row, stratum in enumerate(self.strata):
                    eta = etas[part, row, None]
                    values[part, row] = steps(eta, *baselines[stratum]) if cox else parametric(eta, x[part], stratum)

        with one_blas_thread():
            spread(fill, range(0, len(x), size))
        return values


def survival(posterior: Posterior, new: Any, times: Any, effects: str, draws: bool) -> pd.DataFrame:
    subjects = Subjects.of(posterior, new, effects, "survival()")
    grid = (
        subjects.default_times()
        if times is None
        else _times(times, "times", bool(subjects.model.bounds.lower.min() < 0))
    )
    values = subjects.survival(grid)
    if isinstance(subjects.model, CoxModel) and (unseen := grid > subjects.follow_up[:, None]).any():
        values[:, unseen] = np.nan
        if times is not None:
            warn(f"Survival is missing at {listing(grid[unseen.any(axis=0)])}: a Cox curve ends with the follow-up.")
    return _presented(posterior, subjects, values, grid, "Time", "Survival Probabilities", draws)


def rmst(posterior: Posterior, new: Any, horizon: Any, effects: str, draws: bool) -> pd.DataFrame:
    subjects, horizons = Subjects.of(posterior, new, effects, "rmst()"), _times(horizon, "horizon", False)
    if not horizons.all():
        raise ModelError("The horizon must be later than 0.")
    if isinstance(subjects.model, CoxModel) and (short := subjects.follow_up < horizons.max()).any():
        raise ModelError(
            f"A Cox curve ends with the follow-up, before the horizon {horizons.max():g} for "
            f"{at_rows(short, subjects.predictor.rows.labels, subjects.follow_up)}. Use an earlier horizon, or a "
            "parametric family to extrapolate."
        )
    values, title = subjects.restricted_mean(horizons), "Restricted Mean Survival Times"
    return _presented(posterior, subjects, values, horizons, "Horizon", title, draws)


def _times(given: Any, name: str, signed: bool) -> Floats:
    times = np.atleast_1d(given)
    if times.ndim > 1 or not len(times) or times.dtype.kind not in "fiu" or not np.isfinite(times).all():
        raise ModelError(f"{name} takes a finite number or a list of them, not {given!r}.")
    if times.min() < 0 and not signed:
        raise ModelError(f"{name} cannot be negative, but has {times.min():g}.")
    return times.astype(float)


def _presented(
    posterior: Posterior, subjects: Subjects, values: Floats, times: Floats, name: str, title: str, draws: bool
) -> pd.DataFrame:
    labels = subjects.predictor.rows.labels.to_flat_index()
    index = pd.MultiIndex.from_product([labels, times], names=[labels.name or "Row", name])
    values = values.reshape(len(values), -1)
    if draws:
        return pd.DataFrame(values, posterior.index, index, copy=False)
    table = estimate_table(bounded_estimates(values, posterior.options.tables.alpha[0]), index, title)
    table.attrs["note"] = "A Cox curve ends with the follow-up in its stratum." * bool(table["P50"].isna().any())
    return table


def bounded_estimates(values: Floats, alpha: float) -> Floats:
    """`estimate_rows` for the columns of `values`, whose moments exist however skewed they are."""
    rows = np.vstack(
        spread(lambda part: estimate_rows(part.T.copy(), alpha), np.split(values, range(64, values.shape[1], 64), 1))
    )
    rows[:, 0], rows[:, 1] = values.mean(axis=0), values.std(axis=0, ddof=1) if len(values) > 1 else np.nan
    return rows
