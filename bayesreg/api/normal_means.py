"""`normal_means`: many estimates with known standard errors, shrunk towards their common mean."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.api.fit import fit
from bayesreg.errors import ModelError, listing
from bayesreg.likelihoods.normal_means import NormalMeans
from bayesreg.results.result import Result


def normal_means(x: Any, s: Any, bayes: Any = True) -> Result:
    """Empirical and full Bayes, side by side in the table `NormalMeans`.

    The units' true means are normal with mean `mu` and SD `sigma`. The prior is uniform on `mu`, and on `eta`, the log
    of `sigma`, from a hundredth of the median standard error to a hundred times the data's spread.

    Parameters
    ----------
    x
        An estimate for each unit. A Series gives the units its labels.
    s
        Their standard errors, or one for all.
    bayes
        A dict of the BAYES statement's options, where `groupprior` is for `sigma`. False gives empirical Bayes alone.
    """
    if np.ndim(x) != 1 or len(x) < 2 or (np.ndim(s) and np.shape(s) != np.shape(x)):
        raise ModelError(
            "normal_means takes two or more estimates x, and one standard error s or as many, not the shapes "
            f"{np.shape(x)} and {np.shape(s)}."
        )
    labels = x.index if isinstance(x, pd.Series) else s.index if isinstance(s, pd.Series) else pd.RangeIndex(len(x))
    if isinstance(s, pd.Series) and not s.index.equals(labels):
        raise ModelError("x and s have different labels, or the same in another order. Give them one index.")
    labels = pd.Index([":".join(map(str, label)) for label in labels]) if labels.nlevels > 1 else labels.rename(None)
    if labels.has_duplicates:
        raise ModelError(
            f"Each unit needs its own label, but x has {listing(labels[labels.duplicated()].unique())} twice."
        )
    units = pd.Categorical.from_codes(np.arange(len(labels)), pd.Index(list(labels)))
    data = pd.DataFrame({"x": np.asarray(x), "s": np.asarray(s), "mu": 1.0, "unit": units}, labels)
    return fit("x ~ 0 + mu + (1 | unit)", data, family=NormalMeans(), se="s", bayes=bayes)
