"""A heavy-tailed prior that conflicts with the data gives two modes, and a chain would stay in one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.errors import ModelError
from bayesreg.priors import Normal, StudentT
from bayesreg.priors.joint import JointPrior
from bayesreg.targets.grouped.target import GroupedTarget

_DEEPEST_DIP, _LEAST_MASS = 2.0, 1e-3


def refuse_two_modes(prior: JointPrior, target: GroupedTarget, whiten: Callable[[JointPrior], GroupedTarget]) -> None:
    """Each t prior is set against a normal approximation to its coefficient's likelihood, found under wide priors."""
    heavy = {a.indices[0]: a.prior for a in prior.assignments if isinstance(a.prior, StudentT) and a.by < 0}
    if not (heavy := {j: t for j, t in heavy.items() if j < prior.coefficients}):
        return
    x, sd = target.transform.reference, np.linalg.norm(target.transform.root, axis=1)
    wide = {j: Normal(t.mean, sd=float(1e3 * max(t.scale, sd[j], abs(x[j] - t.mean)))) for j, t in heavy.items()}
    free = whiten(
        replace(prior, assignments=tuple(replace(a, prior=wide.get(a.indices[0], a.prior)) for a in prior.assignments))
    )
    for j, t in heavy.items():
        mean, error = free.transform.reference[j], np.linalg.norm(free.transform.root[j])
        reach = np.linspace(-8, 8, 400)
        points = np.unique([t.mean + t.scale * np.sinh(reach), mean + error * reach, np.linspace(t.mean, mean, 400)])
        values = t.distribution().logpdf(points) - 0.5 * ((points - mean) / error) ** 2
        dip = np.minimum(np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1]) - values
        mass = np.cumsum(np.exp(values - values.max()) * np.gradient(points))
        share = mass[dip.argmax()] / mass[-1]
        strayed = (x[j] < points[dip.argmax()]) != (share > 0.5)
        if dip.max() > _DEEPEST_DIP and (min(share, 1 - share) > _LEAST_MASS or strayed):
            raise ModelError(
                f"{t!r} conflicts with the data for {prior.names[j]}, which put it near {mean:.3g}, so the posterior "
                "has two modes. With random effects the sampler cannot cross between them. Use a priors.Mixture of a "
                "narrow and a wide normal, whose modes it can."
            )
