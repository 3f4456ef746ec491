"""Choice shares: the probabilities of being chosen, summed by kind of alternative and averaged over the sets."""

from typing import Any

import numpy as np
import pandas as pd

from ..analysis import Posterior
from ..errors import ModelError
from ..io.tables import as_frame
from ..models.choice import ChoiceModel
from .outcome import without_groups
from .prediction import frequencies, predict, presented
from .predictor import Predictor


def shares(posterior: Posterior, by: str, new: Any, effects: str, draws: bool) -> pd.DataFrame:
    base = without_groups(posterior.model)
    if not isinstance(base, ChoiceModel):
        raise ModelError("Choice shares are for families.Choice.")
    if not isinstance(by, str):
        raise ModelError("shares takes first the column that names the alternatives, as in shares('mode', new).")
    if new is None and by not in base.design.columns:
        raise ModelError(f"The fit kept only the columns that it used, and {by!r} is not one. Pass the data as new=.")
    frame = None if new is None else as_frame(new)
    predictor = Predictor.of(posterior, frame, "mean", effects)
    freq, sets = frequencies(predictor), base.sets(predictor.rows)
    each = np.bincount(sets, freq) / np.bincount(sets)
    if (freq != each[sets]).any() or not each.any():
        raise ModelError(
            "A frequency repeats a whole choice set, so it must be the same in all its rows, and not all 0."
        )
    totals = predict(posterior, frame, "mean", by, effects, draws=True)
    return presented(posterior, totals.to_numpy().T / each.sum(), totals.columns, "Choice Shares", draws)
