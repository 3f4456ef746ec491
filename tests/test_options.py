"""The `bayes` block: its defaults, SAS's aliases, and what it refuses."""

import numpy as np
import pandas as pd
import pytest

from bayesreg import ModelError, fit
from bayesreg.options import read_options


def test_defaults():
    options = read_options(True)
    assert (options.nbi, options.nmc, options.thin, options.nchain) == (2000, 10000, 1, 1)
    assert list(options.tables.diagnostics) == ["autocorr", "geweke", "ess"]
    assert len({read_options({}).seed for _ in range(5)}) > 1


def test_aliases_and_letter_case():
    options = read_options(
        {"SEED": np.int32(3), "Thinning": 2.0, "CPRIOR": "normal", "sampling": "ARMS", "stats": "ALL", "nmc": 1e4}
        | {"diag": {"Raftery": {"Q": 0.5}, "gelman": {"n": 4}, "mcerror": True, "ess": False}, "percent": range(5, 7)}
    )
    assert (options.seed, options.thin, options.coeffprior, options.sampling) == (3, 2, "normal", "ars")
    assert options.nchain == 4 and options.tables.percent == (5, 6) and "cov" in options.tables.statistics
    assert list(options.tables.diagnostics) == ["raftery", "gelman", "mcse"]
    assert options.tables.diagnostics["raftery"]["quantile"] == 0.5


def test_initial_values_set_the_number_of_chains():
    options = read_options({"initial": pd.DataFrame({"a": [1, 2], "b": [np.nan, 3]})})
    assert options.nchain == 2 and options.initial == ({"a": 1}, {"a": 2, "b": 3})


def test_a_refit_keeps_the_seed_and_replaces_the_dispersion_prior(tmp_path):
    options = read_options({"scaleprior": "uniform", "outpost": tmp_path / "draws.csv"})
    new = options.updated(dprior="igamma")
    assert (new.seed, new.priors, new.outpost) == (options.seed, ["dispersionprior"], None)


@pytest.mark.parametrize(
    "bayes, message",
    [
        (1234, "True or a dict"),
        ({"sead": 1}, "Did you mean 'seed'"),
        ({"n": 100}, "Unknown bayes option 'n'"),
        ({"plots": "all"}, r"result\.plot"),
        ({"thin": 2, "THINNING": 2}, "twice"),
        ({"seed": -1}, "seed must"),
        ({"seed": True}, "seed must"),
        ({"nmc": 10.5}, "nmc must"),
        ({"nmc": "100"}, "nmc must"),
        ({"nmc": 5, "thin": 6}, "no draw"),
        ({"nchain": 1000}, "limit is 256"),
        ({"nchain": 1, "initial": [{}, {}]}, "2 chains"),
        ({"initial": [1, 2]}, "initial takes"),
        ({"keep_burnin": "no"}, "True or False"),
        ({"sampling": "nuts"}, "Unknown sampler"),
        ({"dprior": "gamma", "pprior": "gamma"}, "only one"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"percent": []}, "at least one"),
        ({"statistics": {"summary": {"percent": 5}}}, "a list"),
        ({"diagnostics": {"geweke": {"frac1": 0.6}}}, "overlap"),
        ({"diagnostics": {"autocorr": {"lag": 1}}}, "Did you mean 'lags'"),
        ({"nmc": 10**13}, "memory"),
    ],
)
def test_bad_options(bayes, message):
    with pytest.raises(ModelError, match=message):
        fit("y ~ 1", {"y": [1.0, 2, 4, 3]}, bayes=bayes)
