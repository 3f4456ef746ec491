"""How much the prior mattered: parameter by parameter, and by refitting under other priors."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, listing, warn
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.refits import Refitted
from bayesreg.inference.sensitivity.prior_size import prior_sizes
from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.model.regression import Regression
from bayesreg.posterior.distances import kernel
from bayesreg.posterior.estimates import ESTIMATE_COLUMNS, estimate_rows, moments
from bayesreg.priors import Discrete, Mixture, Prior
from bayesreg.priors.joint import JointPrior
from bayesreg.report.findings import Findings
from bayesreg.report.plots import sensitivity as plots
from bayesreg.runtime.arrays import Floats
from bayesreg.sensitivity import hellinger, shrinkage_remark

_PRIOR_DRAWS, _HUGE = 20_000, 1e300


def by_parameter(posterior: Posterior, names: list[str], clones: pd.DataFrame | None) -> Findings:
    """`clones` is the table of data cloning, if there is one."""
    model, prior = posterior.model, posterior.prior
    printed, tails = model.publish(posterior.run.x), model.tail_indices(prior)
    estimate, variance = _likelihood_alone(posterior, clones)
    sizes = prior_sizes(posterior, estimate, variance)
    rows, pairs, remarks = [], {}, dict[str, list[str]]()
    for name in names:
        draws, before = printed[name], _prior_draws(posterior, name)
        mean, sd = moments(np.sort(draws)[None], tails.get(name, math.inf))[0]
        centre, mle, distance, ratio = math.nan, estimate.get(name, math.nan), math.nan, math.nan
        if before is None:
            remarks.setdefault("there is no proper prior of its own to measure from.", []).append(name)
        else:
            centre, pairs[name] = _prior_centre(prior, name, before), (before, draws)
            distance = hellinger(before, draws, _method(before))
            if math.isfinite(centre + mle + mean):
                ratio = (mean - centre) / (mle - centre) if abs(mle - centre) > 1e-6 * draws.std() else math.nan
                if remark := shrinkage_remark(ratio):
                    remarks.setdefault(remark[0].lower() + remark[1:], []).append(name)
        rows.append([centre, mle, mean, sd, ratio, distance, sizes.get(name, math.nan)])
    columns = ["PriorMean", "MLE", "Mean", "StdDev", "Shrinkage", "Hellinger", "PriorESS"]
    table = pd.DataFrame(rows, pd.Index(names, name="Parameter"), columns)
    notes = [
        "Shrinkage is 1 where the data decide and 0 where the prior does. Hellinger is the distance from the prior to "
        "the posterior. PriorESS is the number of observations like these that the prior is worth.",
        *(f"For {listing(which)}: {remark}" for remark, which in remarks.items()),
    ]
    if clones is not None:
        last = clones.groupby(level="Parameter", sort=False).tail(1).droplevel("k")
        table = table.join(last[["Mean", "Identified"]].rename(columns={"Mean": "CloneMean"}))
        notes += clones.attrs["doubts"]
        if isinstance(model, Regression) and model.random:
            notes.append("With random effects the MLE is the cloned mean, and is missing where that is near a bound.")
    return Findings.of(table, "Prior Sensitivity", notes, functools.partial(_prior_figure, pairs))


def _method(draws: Floats) -> str:
    """Kernels do not suit draws that take few values, or pile up on one."""
    counts = np.unique(draws[:: 1 + len(draws) // 1000], return_counts=True)[1]
    return "binned" if counts.max() > 0.02 * counts.sum() + 1 else "kde"


def _prior_figure(pairs: Mapping[str, tuple[Floats, Floats]]) -> Any:
    if not (pairs := {name: pair for name, pair in pairs.items() if _method(pair[0]) == "kde"}):
        raise ModelError("No parameter has a proper, continuous prior to draw.")
    return plots.prior_and_posterior({name: (kernel(*pair), pair[1]) for name, pair in pairs.items()})


def _likelihood_alone(posterior: Posterior, clones: pd.DataFrame | None) -> tuple[dict[str, float], dict[str, float]]:
    """Maximum likelihood estimates and their variances: the model's own, or else those that cloning shows."""
    model = posterior.model
    if isinstance(model, ProportionModel):
        return ({"p": model.events / model.trials} if model.trials else {}), {}
    if not (isinstance(model, Regression) and model.random):
        aliased = model.fixed.collinear if isinstance(model, Regression) else ()
        names = [parameter.name for parameter in model.parameters if parameter.name not in aliased]
        with contextlib.suppress(ModelError):
            return model.ml_values(), dict(zip(names, np.diag(model.ml.covariance)))
    if clones is None:
        return {}, {}
    last = clones.groupby(level="Parameter").tail(1).droplevel("k").query("Identified")
    lower, upper = pd.DataFrame(posterior.prior.bounds.T, posterior.prior.names).reindex(last.index).to_numpy().T
    sd = np.sqrt(last["ScaledVariance"] / clones.index.get_level_values("k").max())
    last = last[~(np.minimum(last["Mean"] - lower, upper - last["Mean"]) < 3 * sd)]  # Still sliding towards a bound.
    return last["Mean"].to_dict(), last["ScaledVariance"].to_dict()


def _prior_draws(posterior: Posterior, name: str) -> Floats | None:
    """From a parameter's own proper prior, on the scale that is printed."""
    prior = posterior.prior
    if name not in prior.names or (own := prior.marginal(index := prior.names.index(name))) is None:
        return None
    assignment, x = prior.of(index), posterior.run.x[:50]
    printed = posterior.model.publish(x)
    ordered = isinstance(posterior.model, Regression) and posterior.model.fixed.copies
    if ordered or not np.array_equal(printed.get(name, []), x[:, index]):
        return None  # The prior is on components before they are ordered, or on a partial correlation.
    assert assignment is not None
    with np.errstate(all="ignore"):
        draws = own.sample(_PRIOR_DRAWS, [posterior.options.seed, index])
        draws = np.exp(draws) if assignment.on_log else draws ** (1 / assignment.power)
    lower, upper = prior.bounds[:, index]
    draws = draws[(draws >= lower) & (draws <= upper)]
    return np.clip(draws, 1 / _HUGE if lower == 0 else -_HUGE, _HUGE) if len(draws) > 100 else None


def _prior_centre(prior: JointPrior, name: str, draws: Floats) -> float:
    """The mean, exactly where that is known. If there is none, the median; and NaN if the draws overflow."""
    index = prior.names.index(name)
    own, assignment = prior.marginal(index), prior.of(index)
    assert own is not None and assignment is not None
    whole = isinstance(own, Discrete) or tuple(prior.bounds[:, index]) == own.support
    if assignment.power == 1 and not assignment.on_log and whole:
        return _exact_mean(own)
    if np.abs(draws).max() >= _HUGE:
        return math.nan
    mean = moments(np.sort(draws)[None])[0, 0]
    return float(mean if np.isfinite(mean) else np.median(draws))


def _exact_mean(prior: Prior) -> float:
    """A part with no mean gives its median."""
    if isinstance(prior, Discrete):
        return float(np.dot(prior.weights, prior.values))
    if isinstance(prior, Mixture):
        return float(np.dot(prior.weights, [_exact_mean(part) for part in prior.priors]))
    distribution = prior.distribution()
    return float(distribution.mean() if np.isfinite(distribution.mean()) else distribution.median())


def by_prior(
    own: Refitted, refit: Callable[[Mapping[str, Any]], Refitted], priors: Any, prob: str | None, names: list[str]
) -> Findings:
    """A row for each entry of `priors`. Its Hellinger distances are from the posterior of `own`."""
    if not isinstance(priors, Mapping) or not priors or not all(isinstance(v, Mapping) for v in priors.values()):
        raise ModelError(
            "priors= takes {name: changes to the bayes block}, such as "
            "{'as fitted': {}, 'sceptical': dict(coeffprior=priors.Normal(sd=0.1))}."
        )
    rows, notes, alpha = [], [], own.table_options.alpha[0]
    for label, changes in priors.items():
        try:
            result = refit(changes) if changes else own
        except ModelError as error:
            raise ModelError(f"Under the prior {label!r}: {error}") from error
        row = {}
        if prob is not None:
            probability = result.prob(prob)
            row = {"Prob": float(probability), "MCSE": probability.mcse}
        for name in names:
            draws = result.chains[name].reshape(1, -1)
            values = dict(
                zip(ESTIMATE_COLUMNS, estimate_rows(draws, alpha, result._tail_indices.get(name, math.inf))[0])
            )
            row |= {f"{column}({name})": values[column] for column in ("Mean", "StdDev", "P50", "Lower", "Upper")}
            row[f"Hellinger({name})"] = hellinger(own.chains[name].ravel(), draws[0], _method(draws[0]))
        rows.append(row)
        for note in result.notes:
            if note not in own.notes:
                notes.append(f"Under the prior {label!r}: {note}")
                warn(notes[-1])
    table = pd.DataFrame(rows, pd.Index(list(priors), name="Prior", tupleize_cols=False))
    legend = f"Prob is P({prob}). " * (prob is not None) + "Hellinger is the distance from the fit's own posterior."
    return Findings.of(
        table, "Sensitivity to the Prior", [legend, *notes], functools.partial(plots.by_prior, table, names)
    )
