"""Models crossed with arguments and methods. Each cell works or says why not, and no argument is ignored.

Every model meets the main arguments, and a share of the rest. BAYESREG_EVERY_CELL=1 runs the whole cross.
"""

import os
import subprocess
import sys
import threading
import warnings

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from combinations import DATA, EXPORTS, METHODS, MODELS, OTHERS, SHORT, VARIANTS, fitted, reloaded
from support import value

import bayesreg
from bayesreg import ModelError, fit
from bayesreg.inference.compare.cross_validation import _smoothed_weights
from bayesreg.runtime.parallel import parallel_map
from bayesreg.runtime.workers import run_all

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
EVERY_CELL = bool(os.environ.get("BAYESREG_EVERY_CELL"))
ALWAYS_WORK = {"plain", "freq", "offset", "coeffprior", "chains", "rwm", "hmc", "likelihood", "by"}
NEED_NO_MODEL = {"print", "derive", "summarize", "pickle", "load", "to_arviz", "to_html"}


def share(model, items, parts):
    """One in `parts` of the items, starting from a place that differs from model to model."""
    return list(items) if EVERY_CELL else list(items)[list(MODELS).index(model) % parts :: parts]


def attempt(function, *arguments):
    """Its value, or else its refusal, which must be a sentence."""
    try:
        return function(*arguments)
    except ModelError as error:
        assert len(str(error).split()) > 4
        return error


def estimates(formula, data, family, **arguments):
    return fit(formula, data, family=family, **arguments).tables["ParameterEstimates"][["Estimate", "StdErr"]]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("context", ["plain", "slopes"] if EVERY_CELL else ["plain"])
def test_an_argument_changes_the_answer_or_is_refused(model, context):
    plain = attempt(fitted, model, context)
    if isinstance(plain, ModelError):
        assert context not in ALWAYS_WORK
        return
    for variant in {"weight", "offset", "coeffprior", *share(model, VARIANTS, 5)} - {"plain", context}:
        result = attempt(fitted, model, context, variant)
        if isinstance(result, ModelError):
            assert not {variant, context} <= ALWAYS_WORK or "trade places" in str(result), (variant, result)
        elif variant == "by":
            assert list(result) == [0, 1] and not result[0].draws.equals(result[1].draws)
        elif variant == "likelihood":
            pd.testing.assert_frame_equal(result.tables["ParameterEstimates"], plain.tables["ParameterEstimates"])
        elif variant == "initialmle":  # Chains with one seed soon meet, so only the start shows it.
            start, estimate = result.tables["InitialValues"]["Chain 1"], result.model.ml_values()
            np.testing.assert_allclose(start[list(estimate)], list(estimate.values()), rtol=1e-6)
        elif result.draws.equals(plain.draws):  # It asked for the default. A normal model's Jeffreys prior is flat.
            assert result.posterior.options.sampling or (model, variant) == ("normal", "jeffreys"), variant
            assert value(result, "ModelInfo", "Sampling Algorithm") == value(plain, "ModelInfo", "Sampling Algorithm")
        else:
            assert np.isfinite(result.draws).all(axis=None), variant


@pytest.mark.parametrize("model", MODELS)
def test_frequencies_repeat_rows_and_offsets_shift_coefficients(model):
    left, family = MODELS[model]
    rows = DATA.loc[DATA.index.repeat(DATA.f)]
    rows = rows.assign(set=rows.set * 3 + rows.groupby(level=0).cumcount())
    counted = estimates(f"{left} ~ x", DATA, family, freq="f")
    pd.testing.assert_frame_equal(counted, estimates(f"{left} ~ x", rows, family), rtol=1e-3, atol=1e-4)
    shifted = estimates(f"{left} ~ x + offset(x / 10)", DATA, family, freq="f")
    shifted.loc[shifted.index.str.fullmatch(r"x(_\d)?"), "Estimate"] += 0.1
    pd.testing.assert_frame_equal(counted, shifted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_a_chain_starts_where_it_is_told(model):
    name, sampler = ("x_1", "plain") if "mixture" in model else ("x", "rwm")
    result = fitted(model, sampler, initial=[{name: 0.01}, {name: 0.02}], thin=4)
    np.testing.assert_allclose(result.tables["InitialValues"].loc[name, ["Chain 1", "Chain 2"]], [0.01, 0.02])
    assert result.chains[name].shape == (2, SHORT["nmc"] // 4)


CONTEXTS = [
    ("offset", "freq", "chains"),
    ("slopes", "offset", "chains"),
    ("likelihood",),
    ("groups", "strata"),
    ("weight", "mixture prior"),
    ("heavy prior",),
    ("heavy prior", "scaleprior", "groups"),
    ("heavy prior", "hazardprior", "strata"),
]


def answers(result, names, folder):
    """An estimate may be missing only with a warning that says so."""
    found = {}
    for name in names:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", bayesreg.ModelWarning)
            found[name] = answer = attempt((METHODS | EXPORTS)[name], result, folder)
        if name == "loo" and not isinstance(answer, ModelError):
            assert np.isfinite(answer).all()
        if isinstance(answer, pd.DataFrame) and "P50" in answer:
            assert np.isfinite(answer["P50"]).all() or any("missing" in str(w.message) for w in caught), name
    return found


def assert_same(first, second, name):
    if isinstance(first, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(pd.DataFrame(first), pd.DataFrame(second), obj=name)
    assert isinstance(first, ModelError) == isinstance(second, ModelError), (name, first, second)


@pytest.mark.parametrize("model", MODELS)
def test_a_method_answers_or_refuses_and_does_the_same_once_loaded(model, tmp_path):
    for context in share(model, CONTEXTS, 3):
        if isinstance(result := attempt(fitted, model, *context), ModelError):
            assert not set(context) <= ALWAYS_WORK
            continue
        names = share(model, METHODS, 4)
        own, loaded = answers(result, names, tmp_path), answers(reloaded(result, tmp_path), names, tmp_path)
        for name in names:
            if name not in ("extend", "prob"):  # A loaded chain goes on with a new random stream.
                assert_same(own[name], loaded[name], name)
            assert "likelihood" in context or name not in NEED_NO_MODEL or not isinstance(own[name], ModelError)


@pytest.mark.parametrize("model", MODELS if EVERY_CELL else ["weibull"])
def test_every_plot_and_export(model, tmp_path):
    result = fitted(model, "plain" if "mixture" in model else "slopes", "offset", "freq", "chains")
    for kind in result._own_plots():
        figure = attempt(result.plot, kind)
        assert isinstance(figure, ModelError) or figure.axes
    assert not any(isinstance(answer, ModelError) for answer in answers(result, EXPORTS, tmp_path).values())


@pytest.mark.parametrize("model", ["cox", "piecewise", "weibull"])
def test_a_frailty_model_is_checked(model):
    assert fitted(model, "groups").check()["p"].between(0, 1).all()


@pytest.mark.parametrize("repeats", [20, 100])
def test_loo_survives_a_chain_that_stuck_in_the_tail(repeats):
    loglike = np.append(np.linspace(-1, -0.6, 25), [-0.5] * repeats + list(np.linspace(-0.4, 0, 175 - repeats)))
    log_weights, k = _smoothed_weights(loglike, 0.3)
    assert np.exp(log_weights).sum() == pytest.approx(1) and k == np.inf


@pytest.mark.parametrize("name", OTHERS)
def test_results_without_a_formula(name, tmp_path):
    result = OTHERS[name](SHORT)
    own, loaded = answers(result, METHODS, tmp_path), answers(reloaded(result, tmp_path), METHODS, tmp_path)
    assert len(own["extend"]) == SHORT["nmc"] + 30
    for method in NEED_NO_MODEL & set(METHODS) - {"pickle"}:
        assert_same(own[method], loaded[method], method)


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
    results = [fitted(model) for model in (MODELS if EVERY_CELL else ["weibull", "gengamma"])]
    script = """
import pickle, sys
pickle.dump([result.extend(20).draws for result in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""
    done = subprocess.run([sys.executable, "-c", script], input=cloudpickle.dumps(results), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for result, draws in zip(results, cloudpickle.loads(done.stdout), strict=True):
        pd.testing.assert_frame_equal(draws, result.extend(20).draws)
