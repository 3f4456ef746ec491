"""Models crossed with the arguments of `fit`, and results that travel. Each family alone is in test_contract.py."""

import functools
import subprocess
import sys
import threading
import warnings

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from combinations import DATA, NEW, SHORT, reloaded

import bayesreg
from bayesreg import ModelError, fit, priors
from bayesreg.families import AFT, Choice, Cox, Mixture, Piecewise
from bayesreg.inference.compare.cross_validation import _smoothed_weights
from bayesreg.runtime.parallel import parallel_map
from bayesreg.runtime.workers import run_all

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
MODELS = {
    "normal": ("real", "normal"),
    "gamma": ("positive", "gamma"),
    "igaussian": ("positive", "igaussian"),
    "binary": ("binary", "binomial"),
    "binomial": ("r/n", "binomial"),
    "betabinomial": ("r/n", "betabinomial"),
    **{name: ("zeros", name) for name in ("poisson", "geometric", "negbin", "zip", "zinb")},
    "normal mixture": ("two", Mixture("normal", 2)),
    "poisson mixture": ("counts", Mixture("poisson", 2)),
    "choice": ("chosen", Choice(set="set")),
    "cox breslow": ("Surv(tied, dead)", Cox(ties="breslow")),
    "cox efron": ("Surv(entry, tied, dead)", Cox(ties="efron")),
    "cox discrete": ("Surv(tied, dead)", Cox(ties="discrete")),
    "cox exact": ("Surv(tied, dead)", Cox(ties="exact")),
    "piecewise": ("Surv(t, dead)", Piecewise([0.6, 1.0])),
    **{name: ("Surv(t, dead)", name) for name in ("weibull", "exponential", "loglogistic", "gengamma")},
    "lognormal": ("Interval(t, late)", "lognormal"),
    "logistic times": ("Surv(t, dead)", AFT("logistic")),
}


def fit_model(model, terms="x", data=DATA, **arguments):
    left, family = MODELS[model]
    return fit(f"{left} ~ {terms}", data, family=family, **arguments)


def estimates(*arguments, **options):
    return fit_model(*arguments, **options).tables["ParameterEstimates"][["Estimate", "StdErr"]]


@pytest.mark.parametrize("model", MODELS)
def test_an_argument_changes_the_likelihood_or_is_refused(model):
    """Draws would not show it, as any change to a fit gives it other random numbers."""

    def loglike(**arguments):
        own = fit_model(model, **arguments).model
        return own.loglike(own.likelihood.starts(own.fixed)[0])

    plain = loglike()
    for word, arguments in {
        "weight": dict(weight="w"),
        "se=": dict(se="s"),
        "link": dict(link="sqrt"),
        "strata": dict(terms="x + strata(half)"),
    }.items():
        try:
            assert loglike(**arguments) != pytest.approx(plain), word
        except ModelError as error:
            assert word in str(error)


@pytest.mark.parametrize("model", MODELS)
def test_frequencies_repeat_rows_and_offsets_shift_coefficients(model):
    rows = DATA.loc[DATA.index.repeat(DATA.f)]
    rows = rows.assign(set=rows.set * 3 + rows.groupby(level=0).cumcount())
    shifted = estimates(model, "x + offset(x / 10)", freq="f")
    shifted.loc[shifted.index.str.fullmatch(r"x(_\d)?"), "Estimate"] += 0.1
    assert shifted.Estimate.notna().all()
    pd.testing.assert_frame_equal(shifted, estimates(model, data=rows), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_chains_start_where_they_are_told_or_at_the_estimates(model):
    name, sampler = ("x_1", None) if "mixture" in model else ("x", "rwm")
    bayes = dict(seed=1, nbi=0, nmc=20, thin=4, sampling=sampler, initialmle=True, initial=[{}, {name: 0.02}])
    result = fit_model(model, bayes=bayes)
    starts, table = result.tables["InitialValues"], result.tables["ParameterEstimates"]
    names = [name for name in result.chains if name != "Dispersion" or name in table.index]  # Or it has Scale.
    np.testing.assert_allclose(starts["Chain 1"][names], table.Estimate[names], rtol=1e-4)
    assert starts["Chain 2"][name] == pytest.approx(0.02) and result.chains[name].shape == (2, 5)


@pytest.mark.parametrize(
    "model, terms, arguments",
    [
        ("negbin", "(0 + x | site) + offset(o)", dict(freq="f")),
        ("normal", "(x | site)", dict(weight="w")),
        ("cox efron", "(1 | site) + strata(half)", {}),
        ("piecewise", "(1 | site) + strata(half) + offset(o)", dict(freq="f")),
    ],
)
def test_a_fit_with_many_features_gives_the_same_answers_once_loaded(model, terms, arguments, tmp_path):
    bayes = SHORT | dict(nchain=2, thin=2, keep_burnin=True, prior={"x": priors.StudentT(df=3, scale=0.5)})
    result = fit_model(model, f"x + arm + {terms}", bayes=bayes, **arguments)
    loaded = reloaded(result, tmp_path)
    for call in (lambda r: r.predict(NEW, "link"), lambda r: r.effects(), lambda r: r.check(), lambda r: r.burnin):
        pd.testing.assert_frame_equal(call(loaded), call(result))
    assert len(loaded.extend(30).draws) == len(result.draws) + 30


def test_plots_and_exports_of_a_fit_with_many_features(tmp_path):
    result = fit_model("weibull", "x + (0 + x | site) + offset(o)", freq="f", bayes=SHORT | dict(nchain=2))
    assert result.plot("check").axes and result.plot("effect", "x").axes
    np.testing.assert_array_equal(result.to_arviz().posterior["x"], result.chains["x"])


def two_means(a, b):
    return -0.5 * ((a - 1) ** 2 + (a - b) ** 2)


OTHERS = {
    "mcmc": functools.partial(bayesreg.mcmc, two_means, {"a": priors.Normal(sd=3), "b": priors.Normal(sd=3)}),
    "proportion": functools.partial(bayesreg.proportion, 7, 20, priors.Beta(2, 2)),
}


@pytest.mark.parametrize("name", OTHERS)
def test_results_without_a_formula(name, tmp_path):
    result = OTHERS[name](SHORT)
    loaded, condition = reloaded(result, tmp_path), f"{next(iter(result.chains))} > 0.3"
    assert len(result.extend(30).draws) == SHORT["nmc"] + 30
    assert str(loaded) == str(result) and 0 < loaded.prob(condition) == result.prob(condition) < 1
    for call in (result.predict, result.check, result.effects, result.memberships, result.survival, loaded.predict):
        with pytest.raises(ModelError):
            call()


@pytest.mark.parametrize("repeats", [20, 100])
def test_loo_survives_a_chain_that_stuck_in_the_tail(repeats):
    loglike = np.append(np.linspace(-1, -0.6, 25), [-0.5] * repeats + list(np.linspace(-0.4, 0, 175 - repeats)))
    log_weights, k = _smoothed_weights(loglike, 0.3)
    assert np.exp(log_weights).sum() == pytest.approx(1) and k == np.inf


def test_a_loaded_summary_says_why_it_cannot_go_on(tmp_path):
    loaded = reloaded(bayesreg.summarize(DATA[["x", "real"]]), tmp_path)
    for call in (lambda: loaded.extend(10), lambda: loaded.prob("x > 0", mcse=0.01)):
        with pytest.raises(ModelError, match="tables and draws alone"):
            call()
    assert not hasattr(loaded, "model")


def test_a_result_that_calls_python_does_not_leave_its_process():
    with pytest.raises(ModelError, match="save"):
        cloudpickle.dumps(OTHERS["mcmc"](SHORT))


@pytest.mark.parametrize("run", [parallel_map, lambda function, tasks: run_all(function, tasks, None, False)])
def test_threads_do_not_leave_warnings_silenced(run, monkeypatch):
    """The second thread saves the first one's filters, and is the last to restore what it saved."""
    monkeypatch.setenv("BAYESREG_THREADS", "2")
    entered, overlapped, left = (threading.Event() for _ in range(3))

    def silence(second):
        assert not second or entered.wait(30)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            (overlapped if second else entered).set()
            assert (left if second else overlapped).wait(30)
        left.set()

    before = list(warnings.filters)
    assert run(silence, [False, True]) == [None, None]
    assert warnings.filters == before


def test_results_go_on_in_another_process():
    """A compiled function's address must not travel with a result."""
    results = [fit_model(model, bayes=SHORT) for model in ("weibull", "zip", "normal mixture")]
    script = """
import pickle, sys
pickle.dump([result.extend(20).draws for result in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""
    done = subprocess.run([sys.executable, "-c", script], input=cloudpickle.dumps(results), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for result, draws in zip(results, cloudpickle.loads(done.stdout), strict=True):
        pd.testing.assert_frame_equal(draws, result.extend(20).draws)
