"""Each step of the default rule is reached, its draws are right, and the report says which sampler made them."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import assert_agrees, quadrature, value

from bayesreg import ModelWarning, families, fit, load, priors
from bayesreg.samplers.ars import AdaptiveRejection
from bayesreg.samplers.base import DIVERGENT, Steps
from bayesreg.samplers.gamerman import Gamerman
from bayesreg.samplers.hamiltonian import Hamiltonian
from bayesreg.samplers.independence import Independence
from bayesreg.samplers.memberships import Memberships

SMALL, LARGE = [2, 9], [2, *range(20, 33)]


def cells(counts, **bayes):
    """Under a flat prior the first cell's rate is gamma(2), so its coefficient is the log of one."""
    data = pd.DataFrame({"y": counts, "g": [f"c{k:02}" for k in range(len(counts))]})
    return fit("y ~ 0 + g", data, family="poisson", bayes=dict(seed=1) | bayes)


def assert_first_cell_is_right(draws):
    assert_agrees(draws["g[c00]"], special.digamma(2), np.sqrt(special.polygamma(1, 2)))


def assert_reports(result, sampler, name, reason):
    assert result.posterior.run.sampler == sampler
    assert value(result, "ModelInfo", "Sampling Algorithm").startswith(name)
    assert result.tables["ModelInfo"]["Value"].get("Chosen Because") == reason


@pytest.fixture
def slow(monkeypatch):
    """Makes samplers move only this share of the time. They stay exact."""

    def slow_down(*kinds, share=0.0):
        for kind in kinds:

            def advance(self, z, n, rng, own=kind.advance):
                moves = np.cumsum(rng.random(n) < share)
                steps = own(self, z, max(moves[-1], 1), rng)
                logp, loglike = self.space.log_density(z[None])
                start = np.array([z]), loglike, logp
                return Steps(*(np.concatenate(pair)[moves] for pair in zip(start, steps)), steps.counts)

            monkeypatch.setattr(kind, "advance", advance)

    return slow_down


@pytest.mark.parametrize(
    "counts, stuck, sampler, name, reason",
    [
        (SMALL, [], "gamerman", "Gamerman", None),
        (SMALL, [Gamerman], "ars", "ARS", "Gamerman mixed poorly"),
        (SMALL, [Gamerman, AdaptiveRejection], "hmc", "HMC", "Gamerman mixed poorly"),
        (LARGE, [], "im", "Independent Metropolis", None),
        (LARGE, [Independence], "hmc", "HMC", "Independent Metropolis mixed poorly"),
    ],
)
def test_a_stuck_sampler_gives_way_to_the_next(counts, stuck, sampler, name, reason, slow):
    slow(*stuck)
    result = cells(counts)
    assert_reports(result, sampler, name, reason)
    assert_first_cell_is_right(result.outpost)


def test_a_saved_fit_goes_on_with_the_sampler_that_worked(slow, tmp_path):
    slow(Gamerman)
    cells(SMALL).save(path := tmp_path / "fit.bayesreg")
    assert_first_cell_is_right(load(path).extend(5000).outpost[-5000:])


@pytest.mark.parametrize(
    "stuck, sampler, name",
    [([], "im", "Independent"), ([Independence], "memberships", "Gibbs"), ([Independence, Memberships], "hmc", "HMC")],
)
def test_a_mixture_has_three_samplers(stuck, sampler, name, slow):
    """The components are so far apart that every membership is known, and the weight is beta."""
    slow(*stuck)
    y = np.random.default_rng(0).normal(np.repeat([0, 30], [60, 140]))
    result = fit("y ~ 1", {"y": y}, family=families.Mixture(k=2), bayes=dict(seed=1, weightprior=priors.Beta(1, 1)))
    assert_reports(result, sampler, name, "Independent Metropolis mixed poorly" if stuck else None)
    assert_agrees(result.outpost["Weight_1"], stats.beta.mean(61, 141), stats.beta.std(61, 141))


@pytest.mark.parametrize(
    "prior, least, reason",
    [
        (priors.Normal(sd=3, lower=0.5), 0.5, "A prior has bounds"),
        (priors.Mixture([priors.Normal(-1, sd=0.1), priors.Normal(1, sd=0.1)]), -3, "The posterior has several modes"),
    ],
)
def test_a_sampler_that_is_passed_over_is_explained(prior, least, reason):
    result = cells(SMALL, coeffprior={"g[c00]": prior})
    assert_reports(result, "im", "Independent Metropolis", reason)
    grid = np.linspace(least + 5e-5, 5, 50_000)
    assert_agrees(result.outpost["g[c00]"], *quadrature(lambda x: 2 * x - np.exp(x) + np.log(prior.pdf(x)), grid)[0])


def test_poor_proposals_are_not_tried(monkeypatch):
    monkeypatch.setattr("bayesreg.samplers.proposal._efficiency", lambda log_weight: 0.0)
    result = cells(SMALL)
    assert_reports(result, "ars", "ARS", "The posterior is too far from normal for independence proposals")
    assert_first_cell_is_right(result.outpost)


def test_where_all_are_slow_an_iteration_takes_several_steps(slow):
    slow(Gamerman, AdaptiveRejection, Hamiltonian, share=0.03)
    result = cells(SMALL)
    assert value(result, "ModelInfo", "Sampling Algorithm").endswith("steps an iteration")
    assert result.converged
    assert_first_cell_is_right(result.outpost)


def test_divergences_bring_smaller_steps(slow, monkeypatch):
    own, sizes = Hamiltonian.advance, []

    def first_diverges(self, z, n, rng):
        steps = own(self, z, n, rng)
        sizes.append(self.step)
        if self.step == sizes[0]:
            steps.counts[DIVERGENT] += 1
        return steps

    slow(Independence)
    monkeypatch.setattr(Hamiltonian, "advance", first_diverges)
    result = cells(LARGE)
    assert_reports(result, "hmc", "HMC", "Independent Metropolis mixed poorly")
    assert result.converged and sizes[-1] < sizes[0]
    assert_first_cell_is_right(result.outpost)


def test_where_all_are_stuck_the_report_says_so(slow):
    slow(Gamerman, AdaptiveRejection, Hamiltonian)
    with pytest.warns(ModelWarning, match="NOT CONVERGED"):
        assert not cells(SMALL, nmc=1000).converged


def test_a_sampler_that_was_asked_for_is_never_replaced(slow):
    slow(Gamerman)
    with pytest.warns(ModelWarning, match="NOT CONVERGED"):
        assert_reports(cells(SMALL, sampling="gamerman"), "gamerman", "Gamerman", None)
