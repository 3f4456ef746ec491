"""No two fits share their random numbers, and the same call repeats."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesreg import fit, mcmc, priors, proportion
from bayesreg.runtime.streams import derived_seed

BAYES = dict(seed=1, nbi=100, nmc=2000)
Y = np.random.default_rng(0).normal(size=(2, 40))
FITS = {
    "data": lambda k: fit("y ~ 1", {"y": Y[k]}, bayes=BAYES),
    "far from 0": lambda k: fit("y ~ 1", {"y": 1e9 + Y[k]}, bayes=BAYES),
    "frequencies": lambda k: fit("y ~ 1", {"y": Y[0], "f": np.full(40, k + 1)}, freq="f", bayes=BAYES),
    "binary": lambda k: fit("y ~ 1", {"y": Y[k] > 0}, family="binomial", bayes=BAYES),
    "event": lambda k: fit("y ~ 1", {"y": Y[0] > 0}, family="binomial", event=bool(k), bayes=BAYES),
    "prior": lambda k: proportion(0, 0, priors.Beta(3 + k, 7), bayes=BAYES),
    "proportion": lambda k: proportion(7 + k, 20, bayes=BAYES),
    "mcmc": lambda k: mcmc(lambda m: -0.5 * np.sum((Y[k] - m) ** 2), {"m": priors.Normal(sd=5)}, bayes=BAYES),
}


@pytest.mark.parametrize("difference", FITS)
def test_different_fits_are_independent_and_the_same_fit_repeats(difference):
    first, second, again = (next(iter(FITS[difference](k).chains.values()))[0] for k in (0, 1, 0))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.12
    np.testing.assert_array_equal(first, again)


OWNERS = st.recursive(st.integers() | st.text(max_size=4), lambda parts: st.lists(parts, max_size=3), max_leaves=5)


@given(OWNERS, OWNERS)
def test_seeds_are_equal_only_for_equal_owners(one, other):
    assert (derived_seed(1, one) == derived_seed(1, other)) == (one == other)


def test_a_seed_does_not_depend_on_how_values_are_stored():
    matrix = np.arange(6.0).reshape(2, 3)
    assert derived_seed(1, matrix) == derived_seed(np.int64(1), np.asfortranarray(matrix))
    assert derived_seed(1, pd.Categorical(["a", "b"])) == derived_seed(1, pd.Categorical(["a", "b"], ["c", "b", "a"]))
