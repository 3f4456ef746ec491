"""What every family owes: scores, densities, simulation and means that agree, priors by name, calls, and saving.

A family that is added to the registry is tested here with the first of `RESPONSES` that it accepts.
"""

import functools
import inspect
import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from combinations import DATA, NEW, SHORT, SITE_EFFECTS
from scipy import integrate, special, stats

import bayesreg
from bayesreg import ModelError, Result, fit, priors
from bayesreg.families import AFT, REGISTRY, Choice, Mixture
from bayesreg.likelihoods.survival.aft_distribution import AFTDistribution
from bayesreg.likelihoods.survival.base import ProportionalHazards, TimeDistribution
from bayesreg.likelihoods.survival.laws import EXTREME
from bayesreg.model.distribution import Batch, HasChoiceSets, HasMean, Simulates
from bayesreg.model.likelihood import HasComponents, Pointwise
from bayesreg.model.links import LINKS
from bayesreg.options import PRIOR_OPTIONS, read_options
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, WEIGHT

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")

_LINE = special.logit(np.linspace(0, 1, 4002)[1:-1])
RESPONSES = {
    "Surv(t, dead)": ("t", np.exp(2 * _LINE)),
    "r/n": ("r", np.arange(10)),
    "real": ("real", 3 * _LINE),
    "positive": ("positive", np.exp(2 * _LINE)),
    "zeros": ("zeros", np.arange(400)),
}
"""Left sides, the narrowest first. Each has its column, and a grid that covers the values of a new response."""
NEED_OPTIONS = {
    "normal mixture": (Mixture("normal", 2), "two", ("two", 3 * _LINE)),
    "poisson mixture": (Mixture("poisson", 2), "counts", ("counts", np.arange(400))),
    "choice": (Choice(set="set"), "chosen", ("chosen", None)),
    "censored normal": (AFT("normal"), "Surv(real, dead)", ("real", 3 * _LINE)),
    "censored logistic": (AFT("logistic"), "Surv(real, dead)", ("real", 3 * _LINE)),
}
every_family = pytest.mark.parametrize("name", [*REGISTRY, *NEED_OPTIONS])
LEVEL = 1e-4
"""Of each test of uniformity. A wrong parameter must fail at the same level."""
ALL = slice(None)


@functools.cache
def case(name):
    """The family, its left side, and that side's column and grid."""
    if name in NEED_OPTIONS:
        return NEED_OPTIONS[name]
    refusals = []
    for left, grid in RESPONSES.items():
        try:
            fit(f"{left} ~ x", DATA, family=name)
        except ModelError as error:
            refusals.append(f"{left}: {error}")
        else:
            return REGISTRY[name], left, grid
    pytest.fail(f"Add a response for family={name!r} to DATA and RESPONSES. It refuses:\n" + "\n".join(refusals))


def fit_family(name, terms="x + arm", data=DATA, **arguments):
    family, left, _ = case(name)
    return fit(f"{left} ~ {terms}", data, family=family, **arguments)


@functools.cache
def fitted(name):
    return fit_family(name, bayes=SHORT)


def test_a_family_that_accepts_no_response_asks_for_data(monkeypatch):
    monkeypatch.setitem(REGISTRY, "unheard of", Choice(set="set"))
    with pytest.raises(pytest.fail.Exception, match="Add a response for family='unheard of'"):
        case("unheard of")


# The likelihood


def slopes(function, x):
    steps = 1e-5 * np.maximum(np.abs(x), 0.01)
    return [(function(x + step) - function(x - step)) / (2 * size) for step, size in zip(np.diag(steps), steps)]


@every_family
def test_scores_are_the_derivatives_of_the_likelihood(name):
    model, x = fit_family(name, freq="f").model, fitted(name).posterior.run.x[-1]
    eta, aux, evaluate = model.eta(x), x[len(model.coefficients) :], model.likelihood.kernel.evaluate
    value, out, aux_score = evaluate(eta, aux, DERIVATIVES)
    assert np.isfinite(value) and value == pytest.approx(evaluate(eta, aux)[0], rel=1e-12)
    np.testing.assert_allclose(out[SCORE], slopes(lambda v: evaluate(v, aux)[0], eta), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(aux_score, slopes(lambda v: evaluate(eta, v)[0], aux), rtol=1e-5, atol=1e-5)
    assert (out[WEIGHT] >= 0).all() and out[WEIGHT].any()


def assert_terms_sum_to(model, x, loglike):
    """The likelihood of an accelerated failure time is reported for its log, as in SAS."""
    eta = model.predictive.linear_predictor(x, model.design.rows(), ALL)
    if not isinstance(model.likelihood, Pointwise):
        with pytest.raises(ModelError, match="not a product over rows"):
            model.pointwise(eta, x, ALL)
        return
    terms, freq, part = model.pointwise(eta, x, ALL), model.design.freq, np.array([7, 2, 50])
    jacobian = freq @ (DATA.dead * np.log(DATA.t)) if model.likelihood.distribution.scale == "log time" else 0.0
    np.testing.assert_allclose(terms @ freq + jacobian, loglike, rtol=1e-9)
    np.testing.assert_allclose(model.pointwise(eta[..., part], x, part), terms[:, part], rtol=1e-12)


@every_family
def test_pointwise_terms_sum_to_the_likelihood(name):
    result = fitted(name)
    x, counted = result.posterior.run.x, fit_family(name, freq="f").model
    assert_terms_sum_to(result.model, x, result.draws.LogLike)
    assert_terms_sum_to(counted, x[:5], [counted.loglike(draw) for draw in x[:5]])


def transforms(simulated, grid, density, discrete, rng):
    """Probability integral transforms, which are spread over each step of a discrete distribution."""
    if discrete:
        above, place = np.cumsum(density), np.searchsorted(grid, simulated)
        assert above[-1] == pytest.approx(1, abs=1e-6) and (grid[place] == simulated).all()
        return above[place] - rng.random(len(place)) * density[place]
    below = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert below[-1] == pytest.approx(1, abs=2e-3)
    return np.interp(simulated, grid, below)


@every_family
def test_simulation_follows_the_density(name):
    """The density comes from a likelihood whose responses are a grid."""
    own, rng = fitted(name).model.predictive, np.random.default_rng(1)
    if not isinstance(own.distribution, Simulates):
        assert isinstance(own.distribution, HasChoiceSets) or not isinstance(fitted(name).model.likelihood, Pointwise)
        return
    (column, grid), x = case(name)[2], fitted(name).posterior.run.x[-1:]
    likelihood = fit_family(name, "1", pd.DataFrame({column: grid, "dead": 1, "n": 9})).model.likelihood
    distribution, batch = likelihood.distribution, Batch(likelihood.design, likelihood.design.rows(), ALL)
    eta = own.linear_predictor(x, own.design.rows(), slice(1)).repeat(len(grid), axis=-1)
    aux, copies = own.aux(x), 20_000 // len(grid)
    density = np.exp(likelihood.pointwise(eta, aux, ALL)[0])

    def p_value(eta, aux):
        simulated = distribution.simulate(eta.repeat(copies, axis=-2), aux.repeat(copies, axis=0), batch, rng)
        return stats.kstest(transforms(simulated.ravel(), grid, density, distribution.discrete, rng), "uniform").pvalue

    assert p_value(eta, aux) > LEVEL
    assert p_value(eta + 0.3 * fitted(name).model.likelihood.unit, aux) < LEVEL
    assert not aux.size or p_value(eta, aux / 2) < LEVEL


@every_family
def test_the_mean_is_that_of_new_responses(name):
    result = fitted(name)
    if not (has(HasMean)(result.model) and CALLS["predict response"][1](result.model)):
        assert not isinstance(result.model.likelihood, Pointwise)
        return
    trials = result.model.likelihood.outcome.trials
    mean = result.predict(draws=True).to_numpy() * (1 if trials is None else trials)
    new = result.predict(kind="response", draws=True).to_numpy()

    def errors_off(mean, rows):
        totals = (new - mean)[:, rows].sum(axis=1)  # They are uncorrelated, even if the draws are not.
        return abs(totals.mean()) / stats.sem(totals)

    for rows in (DATA.x > 0, DATA.x <= 0):
        assert errors_off(mean, rows) < 4.5 < errors_off(mean + 0.1 * (new - mean).std(), rows)


# Calls after the fit


def has(protocol):
    return lambda model: isinstance(model.likelihood, protocol) or isinstance(model.likelihood.distribution, protocol)


def always(model):
    return True


def has_one_predictor(model):
    return not model.fixed.copies


def has_odds(model):
    return has(HasChoiceSets)(model) or (
        model.likelihood.distribution.link is LINKS["logit"] and has_one_predictor(model)
    )


def has_proportional_hazards(model):
    return has(ProportionalHazards)(model) or (
        has(AFTDistribution)(model) and model.likelihood.distribution.law is EXTREME
    )


def condition(result):
    return f"`{result.model.coefficients[0]}` > 0.3"


CALLS = {
    "predict link": (lambda r: r.predict(NEW, "link"), has_one_predictor),
    "predict mean": (lambda r: r.predict(NEW), has(HasMean)),
    "predict response": (lambda r: r.predict(NEW, "response"), has((Simulates, HasChoiceSets))),
    "predict new groups": (lambda r: r.predict(NEW, "link", effects="new"), lambda m: m.random is not None),
    "contrast": (lambda r: r.contrast("arm"), lambda m: has(HasMean)(m) and not has(HasChoiceSets)(m)),
    "odds_ratios": (lambda r: r.odds_ratios("arm"), has_odds),
    "hazard_ratios": (lambda r: r.hazard_ratios("arm"), has_proportional_hazards),
    "time_ratios": (lambda r: r.time_ratios("x"), lambda m: m.likelihood.distribution.scale == "log time"),
    "survival": (lambda r: r.survival(NEW, [0.3, 1]), has(TimeDistribution)),
    "rmst": (lambda r: r.rmst(NEW, 1), has(TimeDistribution)),
    "effects": (lambda r: r.effects(), lambda m: m.random is not None),
    "memberships": (lambda r: r.memberships(), has(HasComponents)),
    "shares": (lambda r: r.shares("arm"), has(HasChoiceSets)),
    "check": (lambda r: r.check()["p"].dropna(), always),
    "prob": (lambda r: r.prob(condition(r)), always),
    "derive": (lambda r: r.derive(above=condition(r)).draws, always),
}
"""Each call, and what a model must declare for it to work."""
SLOW_CALLS = {
    "loo": (lambda r: r.loo(), has(Pointwise)),
    "cpo": (lambda r: r.cpo().CPO, has(Pointwise)),
    "as_prior": (lambda r: r.as_prior(0.5).sample(3, seed=1), has_one_predictor),
    "sensitivity": (lambda r: r.sensitivity({"own": {}}, condition(r)).Prob, always),
    "clone": (lambda r: r.clone(2).Mean, always),
    "extend": (lambda r: r.extend(30).draws, always),
}
NEED_STATED_PRIORS = {"marginal_likelihood", "tipping_point"}
OUTPUTS = {"plot", "save", "to_arviz", "to_coda", "to_excel", "to_html"}
"""The calls that depend on the priors or only write a result out are not in the tables above."""


def answers(result, calls):
    """The answer to each call that the model declares. It must refuse the others, in a sentence."""
    found = {}
    for call, (function, declared) in calls.items():
        if declared(result.model):
            found[call] = answer = function(result)
            numbers = answer["P50"] if isinstance(answer, pd.DataFrame) and "P50" in answer else answer
            assert np.size(numbers) and np.isfinite(np.asarray(numbers, float)).all(), call
        else:
            with pytest.raises(ModelError, match=r"(\S+ ){4}.*\.$"):
                function(result)
    return found


def test_no_method_of_a_result_is_left_out():
    methods = {name for name, _ in inspect.getmembers(Result, inspect.isfunction) if not name.startswith("_")}
    assert methods == {call.split()[0] for call in CALLS | SLOW_CALLS} | NEED_STATED_PRIORS | OUTPUTS


@every_family
def test_a_call_works_exactly_if_the_model_declares_what_it_needs(name):
    answers(fitted(name), CALLS | SLOW_CALLS)


@every_family
def test_a_random_term_finds_the_groups_effects(name):
    if fitted(name).model.fixed.copies:
        with pytest.raises(ModelError, match="cannot have random effects"):
            fit_family(name, "x + arm + (1 | site)", bayes=SHORT)
        return
    result = fit_family(name, "x + arm + (1 | site)", bayes=SHORT)
    assert_terms_sum_to(result.model, result.posterior.run.x, result.draws.LogLike)
    effects = answers(result, CALLS)["effects"]["P50"]
    direction = np.sign(result.draws.x.mean())  # The link may fall as the mean rises.
    assert np.corrcoef(direction * effects, SITE_EFFECTS)[0, 1] > 0.5


# Priors


def near_the_posterior(name, draws):
    """A prior for this parameter, and limits that it sets. They hold only a part of the posterior's draws."""
    lower, upper = np.quantile(draws, [0.55, 0.85])
    if name.startswith("Weight_"):  # Weights take only a beta prior, and this one has 6 SDs within each limit.
        mean = (lower + upper) / 2
        size = mean * (1 - mean) / ((upper - lower) / 12) ** 2
        return priors.Beta(mean * size, (1 - mean) * size), (lower, upper)
    return priors.Uniform(lower, upper), (lower, upper)


def printed_priors(model, **bayes):
    options = read_options(bayes)
    model = model.for_options(options)
    tables = model.prior_tables(model.prior(options))
    rows = pd.concat([tables[title]["Prior"] for title in ("CoeffPrior", "ParmPrior") if title in tables])
    return {name: text for names, text in rows.items() for name in names.split(", ")}


@every_family
def test_each_printed_parameter_takes_a_prior_by_name(name):
    result = fitted(name)
    before = printed_priors(result.model)
    assert list(before) == list(result.chains)
    for parameter, draws in result.chains.items():
        prior, _ = near_the_posterior(parameter, draws)
        after = printed_priors(result.model, prior={parameter: prior})
        assert after[parameter] != before[parameter]
        uniform = [other for other in after if after[other].startswith("Uniform(")]
        assert uniform == ([parameter] if isinstance(prior, priors.Uniform) else [])


@every_family
def test_the_draws_obey_priors_given_by_name(name):
    chosen = {key: near_the_posterior(key, draws) for key, draws in fitted(name).chains.items() if key != "Weight_2"}
    result = fit_family(name, bayes=SHORT | {"prior": {key: prior for key, (prior, _) in chosen.items()}})
    for key, (_, (lower, upper)) in chosen.items():
        assert result.draws[key].between(lower, upper).all() and result.draws[key].nunique() > 10, key
    assert np.isfinite(result.marginal_likelihood())


@every_family
def test_two_priors_for_a_parameter_are_refused(name):
    model, chains = fitted(name).model, fitted(name).chains
    chosen = {key: near_the_posterior(key, draws)[0] for key, draws in chains.items() if key != "Weight_2"}
    for key in model.coefficients:
        with pytest.raises(ModelError, match=f"{re.escape(key)} has two priors"):
            printed_priors(model, prior={key: chosen[key]}, coeffprior=priors.Normal(sd=5))
    for option in model.likelihood.prior_readers(len(model.coefficients), model.notes).keys() & PRIOR_OPTIONS:
        with pytest.raises(ModelError, match="has two priors"):
            printed_priors(model, prior=chosen, **{option: priors.Beta(2, 2)})


# Saving


def members_with_rows(path, columns):
    """Those that have an axis as long as the data, or the values of a column of measurements, as numbers or text."""
    measured, found = [DATA[column] for column in columns if DATA[column].nunique() == len(DATA)], []
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            content = archive.read(member)
            if member.endswith(".npy"):
                numbers = np.load(io.BytesIO(content))
            else:
                numbers = np.array(re.findall(rb"-?\d+\.\d+", content), float)
            if len(DATA) in numbers.shape or any(np.isin(values, numbers).any() for values in measured):
                found.append(member)
    return found


@every_family
@pytest.mark.parametrize("data", [True, False])
def test_a_saved_fit_gives_the_same_answers(name, data, tmp_path):
    result, path = fitted(name), tmp_path / "fit.bayesreg"
    result.save(path, data=data)
    loaded = bayesreg.load(path)
    assert bool(members_with_rows(path, ["x", case(name)[2][0]])) == data
    assert str(loaded) == str(result)
    for call, (function, declared) in CALLS.items():
        if declared(result.model) and call.startswith(("predict", "survival", "rmst") if data else "predict"):
            np.testing.assert_equal(np.asarray(function(loaded)), np.asarray(function(result)), err_msg=call)
    if data:
        assert len(loaded.extend(10).draws) == len(result.draws) + 10
    else:
        for function in (loaded.predict, loaded.loo, loaded.check, lambda: loaded.extend(10)):
            with pytest.raises(ModelError, match="rows"):
                function()
