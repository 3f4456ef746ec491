"""Exact, independent draws for the normal linear model under conjugate priors. NumPy alone does this."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from bayesreg.errors import ModelError
from bayesreg.model.least_squares import LeastSquares
from bayesreg.priors import Normal
from bayesreg.priors.density import POWER
from bayesreg.priors.distributions import Mixture
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime.arrays import Floats
from bayesreg.samplers.base import Exact
from bayesreg.targets.columns import invert_upper, triangle


def obstacle(least_squares: LeastSquares | None, prior: JointPrior) -> str:
    """Why the sampler does not apply. Empty if it does."""
    if least_squares is None:
        return "it is for the normal family with the identity link, without groups"
    p, (lower, upper) = prior.coefficients, prior.bounds
    if np.isfinite(lower[:p]).any() or (lower[p:] > 0).any() or np.isfinite(upper).any():
        return "a prior has bounds"
    for a in prior.assignments:
        if a.indices[0] < p and not isinstance(a.prior, Normal | Gaussian):
            return "the coefficients' prior is not uniform, Jeffreys' or normal"
        if a.indices[0] >= p and not _inverse_gamma(a):
            return "the dispersion's prior is not improper, inverse gamma, or gamma on the precision"
    return ""


def _inverse_gamma(assignment: Assignment) -> bool:
    """Whether its density is a power of the dispersion, perhaps times exp(-scale / dispersion)."""
    if isinstance(assignment.prior, Mixture):
        return False
    term, _ = assignment.prior.term()
    return term.kind == POWER and (not term.b or term.c * assignment.power == -1)


class Conjugate(Exact):
    """The dispersion phi comes from its marginal posterior, and the coefficients from their normal given phi.

    A conditional prior is only more rows of data. After a rotation, an independent normal prior is a mean `centre` and
    a precision `strength` for each of some unit-variance coordinates, so that t = log phi has the log density

        -shape t - scale exp(-t) - sum(log(1 + strength phi) + strength centre^2 / (1 + strength phi)) / 2.
    """

    def __init__(self, model: LeastSquares, prior: JointPrior) -> None:
        self.model, self.prior, p = model, prior, prior.coefficients
        super().__init__(len(prior.parameters), cost=20.0 * p + p * p / 10 + 50)
        conditional, fixed = (self._prior_rows(scaled) for scaled in (True, False))
        r = triangle(np.vstack([np.column_stack([model.root, np.zeros(p)]), conditional]))
        inverse = invert_upper(r[:p, :p])
        shift = inverse @ r[:p, p]
        # With the strongest rows first, the rounding of a prior that pins one coefficient does not swamp the others.
        rows = fixed[:, :p] @ inverse
        rows = rows[np.argsort(-np.abs(rows).max(axis=1, initial=0), kind="stable")]
        values, right = np.linalg.svd(rows)[1:] if len(fixed) else (np.zeros(0), np.eye(p))
        self.mean, self.root = model.estimate + shift, inverse @ right.T
        favoured = self.mean.copy()
        for indices, normal in self._normals(conditional=False):
            favoured[indices] = normal.mean
        self.strength, self.centre = values**2, right[: len(values)] @ r[:p, :p] @ (favoured - self.mean)
        self.shape, self.scale = (model.n - p + len(conditional)) / 2 - 1, (model.rss + r[p, p] ** 2) / 2
        for a in prior.assignments:
            if a.indices == (p,):
                term = a.prior.term()[0]
                self.shape, self.scale = self.shape - (term.a + 1) * a.power + 1, self.scale + term.b
        self.known = len(prior.parameters) == p
        self.envelope = self._envelope() if len(fixed) and not self.known else None
        if not (self.known or len(fixed)) and special.gammainc(self.shape, max(self.scale, 1.0) / 1e300) > 1e-9:
            raise ModelError(
                "Too few rows: the data leave the dispersion to its prior, which is so vague that draws would pass the "
                "largest number. Drop terms, or give a prior such as dispersionprior=priors.InverseGamma(shape=2, "
                "scale=1)."
            )

    def _normals(self, conditional: bool) -> Iterator[tuple[list[int], Normal | Gaussian]]:
        for a in self.prior.assignments:
            if isinstance(a.prior, Normal | Gaussian) and (a.by >= 0) == conditional:
                yield list(a.indices), a.prior

    def _prior_rows(self, conditional: bool) -> Floats:
        """Rows [A, b] such that A (beta - estimate) - b is standard normal under the prior."""
        p = self.prior.coefficients
        rows = [np.zeros((0, p + 1))]
        for indices, normal in self._normals(conditional):
            root = normal.root if isinstance(normal, Gaussian) else 1 / np.array([[normal.sd]], float)
            rows.append(np.zeros((len(root), p + 1)))
            rows[-1][:, indices] = root
            rows[-1][:, p] = root @ (normal.mean - self.model.estimate[indices])
        return np.vstack(rows)

    def _log_marginal(self, t: Floats) -> Floats:
        growth = 1 + np.exp(t)[:, None] * self.strength
        penalty = (np.log(growth) + self.strength * self.centre**2 / growth).sum(axis=1)
        return np.asarray(-self.shape * t - self.scale * np.exp(-t) - 0.5 * penalty)

    def _envelope(self) -> tuple[Floats, Floats, Floats]:
        """Cells of t, their widths, and a bound on the log density in each. A conflict with the prior gives two modes.

        The bound is the higher end plus what the largest possible curvature could add. Cells are halved until that is
        small, and dropped once they are e^-60 of the peak, which no double-precision uniform draw could tell from 0.
        """
        middle = np.log(max(self.scale, 1e-300) / max(self.shape, 0.5))  # The scale is 0 if the fit is perfect.
        lower = np.arange(max(middle - 20, -600), min(max(middle, 0) + 400, 600), 1.0)
        width = np.ones(len(lower))
        with np.errstate(over="ignore"):
            while True:
                left, right = self._log_marginal(lower), self._log_marginal(lower + width)
                ends, least = np.maximum(left, right), np.minimum(left, right)
                growth = 1 + np.exp(lower)[:, None] * self.strength
                pull = self.strength * self.centre**2 / growth * np.minimum(math.e * (1 - 1 / growth), 1)
                slack = (self.scale * np.exp(-lower) + 0.5 * (pull + 0.25).sum(axis=1)) * width**2 / 8
                keep = ends + slack > ends.max() - 60
                coarse = keep & (slack + np.where(ends > ends.max() - 12, ends - least, 0.0) > 0.1)
                if not coarse.any():
                    return lower[keep], width[keep], (ends + slack)[keep]
                fine, half = keep & ~coarse, width[coarse] / 2
                lower, width = (
                    np.concatenate([lower[fine], lower[coarse], lower[coarse] + half]),
                    np.concatenate([width[fine], half, half]),
                )

    def _dispersions(self, n: int, rng: np.random.Generator) -> Floats:
        if self.known:
            return np.ones(n)
        if self.envelope is None:
            return np.asarray(self.scale / rng.standard_gamma(self.shape, n))
        lower, width, bound = self.envelope
        mass, found = width * np.exp(bound - bound.max()), np.empty(0)
        while len(found) < n:
            cell = rng.choice(len(mass), int(1.1 * (n - len(found))) + 8, p=mass / mass.sum())
            t = lower[cell] + width[cell] * rng.random(len(cell))
            found = np.append(found, t[rng.exponential(size=len(t)) > bound[cell] - self._log_marginal(t)])
        return np.exp(found[:n])

    def _given(self, phi: Floats, noise: Floats) -> Floats:
        """Parameters from a column of dispersions, and standard normal noise."""
        p, k = len(self.mean), len(self.strength)
        u, x = noise * np.sqrt(phi), np.empty((len(phi), self.dim))
        kept = 1 / (1 + self.strength * phi)
        u[:, :k] = u[:, :k] * np.sqrt(kept) + self.centre * self.strength * phi * kept
        x[:, :p], x[:, p:] = self.mean + u @ self.root.T, phi
        return x

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self._given(self._dispersions(n, rng)[:, None], rng.standard_normal((n, len(self.mean))))

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            loglike = self.model.loglike(z)
        return loglike + self.prior.log_density(z), loglike

    def origin(self) -> Floats:
        """The mode of log phi's marginal posterior, and of the coefficients given it."""
        phi = 1.0 if self.known else self.scale / max(self.shape, 1e-300)
        if self.envelope is not None:
            lower, _, bound = self.envelope
            phi = np.exp(lower[np.argmax(bound)])
        return np.asarray(self._given(np.array([[phi]]), np.zeros((1, len(self.mean))))[0])
