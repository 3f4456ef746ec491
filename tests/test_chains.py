"""Seeds, several chains, starting values, thinning, the burn-in, going on, and stopping."""

import _thread
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from support import value

from bayesreg import ModelError, ModelWarning, datasets, fit
from bayesreg.runtime import progress

BIRTHS = datasets.load("birthwt")


def births(**bayes):
    return fit("low ~ age + smoke", BIRTHS, family="binomial", bayes=dict(seed=1) | bayes)


def test_a_drawn_seed_is_printed_and_repeats_the_run():
    first = births(seed=None)
    assert first.outpost.equals(births(seed=value(first, "ModelInfo", "Seed")).outpost)
    assert not births(seed=1).outpost.equals(births(seed=2).outpost)


def test_thinning_keeps_every_kth_draw():
    whole, thinned = births(nmc=9001).outpost, births(nmc=9001, thin=4).outpost
    pd.testing.assert_frame_equal(thinned, whole[3::4].reset_index(drop=True))
    assert list(thinned["Iteration"][:2]) == [2004, 2008]


def test_the_burn_in_is_kept_apart_and_changes_nothing():
    kept = births(nbi=100, keep_burnin=True)
    assert list(kept.burnin["Iteration"]) == list(range(1, 101))
    assert kept.outpost.equals(births(nbi=100).outpost)
    with pytest.raises(ModelError, match="keep_burnin"):
        _ = births().burnin


def test_further_chains_start_overdispersed_and_are_pooled():
    result = births(nchain=3)
    starts, summaries = result.tables["InitialValues"], result.tables["PostSummaries"]
    np.testing.assert_allclose(starts["Chain 1"], result.tables["ParameterEstimates"]["Estimate"], atol=1e-6)
    assert (starts.std(axis=1) / summaries["StdDev"]).max() > 1.5
    assert (summaries["N"] == 30_000).all() and result.converged


@pytest.mark.parametrize("sampling", ["gamerman", "ars", "im", "rwm", "hmc"])
def test_a_far_start_is_used_and_left(sampling):
    result = births(initial=[{"age": 0.3}, {"Intercept": -6, "smoke": 4}], sampling=sampling)
    starts = result.tables["InitialValues"]
    assert (starts.loc["age", "Chain 1"], starts.loc["smoke", "Chain 2"]) == pytest.approx((0.3, 4))
    assert result.converged


@pytest.mark.parametrize("initial, word", [({"Age": 0}, "age"), ({"Dispersion": -1}, "zero")])
def test_bad_starting_values(initial, word):
    with pytest.raises(ModelError, match=word):
        fit("bwt ~ age", BIRTHS, bayes=dict(initial=initial))


def test_extend_goes_on_and_leaves_the_first_result_alone():
    with pytest.warns(ModelWarning, match="NOT CONVERGED"):
        short = births(nmc=101, thin=2, nchain=2).derive(OR="exp(smoke)")
    longer = short.extend(5000)
    assert longer.converged and not longer.notes and not short.converged
    second = longer.outpost.query("Chain == 2")
    assert list(second["Iteration"]) == list(range(2002, 7102, 2))
    np.testing.assert_array_equal(second["OR"][:50], short.outpost.query("Chain == 2")["OR"])
    assert longer.outpost.equals(short.extend(5000).outpost)


def test_draws_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(ModelError, match="thin"):
        births(nmc=10**12)


def test_an_interrupt_stops_a_long_run(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    births()
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        births(nmc=10**10, thin=10**5)


@pytest.mark.parametrize("wanted", [True, False])
def test_the_progress_bar(wanted, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    monkeypatch.setattr(progress, "_is_watched", lambda: True)
    births(progress=wanted)
    assert ("Sampling" in capsys.readouterr().err) == wanted
