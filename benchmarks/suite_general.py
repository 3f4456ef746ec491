"""Mixtures and hierarchical choice beside JAGS and NumPyro under the same priors, and `mcmc` beside NumPyro."""

import functools
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import bayesreg
from bayesreg import datasets, families, fit, priors

from .measure import Timed, against, numpyro_ready, nuts, ours

BAYES = dict(seed=1, nchain=2, progress=False)


def jags(code: str, data: dict, inits: dict, nodes: list[str], draws: int, publish: Callable[[dict], dict]) -> dict:
    """JAGS by name, if R is installed. `publish` gets each node by chain, draw and element."""

    def r_list(values: dict) -> str:
        words = []
        for name, value in values.items():
            array = np.atleast_1d(value)
            numbers, shape = (", ".join(map(str, part)) for part in (array.ravel("F").tolist(), array.shape))
            words.append(f"{name} = array(c({numbers}), c({shape}))")
        return f"list({', '.join(words)})"

    if not shutil.which("Rscript"):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {"model.bug": code, "data.R": r_list(data), "inits.R": r_list(inits)}.items():
            Path(folder, name).write_text(text)
        command = ["Rscript", Path(__file__).with_name("jags.R"), folder, str(draws // 2), *nodes]
        seconds = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])
        sites = {
            node: np.array(
                [np.fromfile(Path(folder, f"{node}{chain}.bin")).reshape(draws // 2, -1) for chain in (1, 2)]
            )
            for node in nodes
        }
    return {"JAGS": Timed(publish(sites), seconds)}


MIXTURE = """model {
  for (i in 1:length(y)) { z[i] ~ dcat(w); y[i] ~ dnorm(MEAN, tau[z[i]]) }
  for (j in 1:length(ones)) { tau[j] ~ dgamma(1, scale); for (a in 1:p) { gamma[j, a] ~ dnorm(0, 1) } }
  w ~ ddirch(ones)
}"""


def galaxies() -> tuple[str, pd.DataFrame, int]:
    return "y ~ 1", pd.DataFrame({"y": datasets.load("galaxies").iloc[:, 0] / 1000}), 3


def two_lines() -> tuple[str, pd.DataFrame, int]:
    rng = np.random.default_rng(1)
    x, second = rng.normal(size=500), rng.random(500) < 0.35
    y = np.where(second, 3 - x + 1.5 * rng.normal(size=500), 0.5 * x + rng.normal(size=500))
    return "y ~ x", pd.DataFrame({"x": x, "y": y}), 2


def mixture(problem: Callable, draws: int, jags_draws: int, nuts_draws: int) -> dict[str, str]:
    """The peers sample standardised coefficients, start at our estimate, and have their labels sorted as ours are."""
    numpyro = numpyro_ready()
    import jax
    import jax.numpy as jnp

    formula, data, k = problem()
    call = functools.partial(
        fit, formula, data, family=families.Mixture("normal", k), bayes=BAYES | {"nmc": draws // 2}
    )
    own, result = ours(call), call()
    model, prior = result.model, result.posterior.prior
    x, p, scale = (
        model.design.matrix,
        model.likelihood.layout.p,
        prior.of(model.likelihood.layout.k * model.likelihood.layout.p).prior.scale,
    )
    normal = prior.of(0).prior
    centre, factor = np.atleast_1d(normal.mean), normal.factor if p > 1 else np.array([[normal.sd]])
    q, y = x @ factor, data.y.to_numpy() - x @ centre
    beta, phi, weight = (part[0] for part in model.likelihood.components.printed(model.ml.x[None]))
    start = {"gamma": np.linalg.solve(factor, (beta - centre).T).T, "tau": 1 / phi, "w": weight}

    def publish(sites: dict) -> dict:
        beta = centre + sites["gamma"] @ factor.T
        order = np.argsort(beta @ x.mean(axis=0), axis=-1)
        columns = dict(zip(model.likelihood.components.one.names, np.moveaxis(beta, -1, 0))) | {
            "Dispersion": 1 / sites["tau"],
            "Weight": sites["w"],
        }
        return {
            f"{name}_{j + 1}": np.take_along_axis(v, order, -1)[..., j] for name, v in columns.items() for j in range(k)
        }

    def marginal() -> None:
        kinds = numpyro.distributions
        gamma = numpyro.sample("gamma", kinds.Normal(0, 1).expand((k, p)))
        tau = numpyro.sample("tau", kinds.Gamma(1, scale).expand((k,)))[:, None]
        w = numpyro.sample("w", kinds.Dirichlet(jnp.ones(k)))[:, None]
        terms = (
            jnp.log(w) + 0.5 * jnp.log(tau) - 0.5 * tau * (y - sum(gamma[:, a, None] * q[:, a] for a in range(p))) ** 2
        )
        numpyro.factor("likelihood", jax.nn.logsumexp(terms, axis=0).sum())

    def by_column(sites: dict) -> dict:
        return publish(sites | {"gamma": sites["gamma"].reshape(2, -1, p, k).swapaxes(2, 3)})

    given = {"y": y, "q": q, "p": p, "scale": scale, "ones": np.ones(k)}
    mean = " + ".join(f"q[i, {a}] * gamma[z[i], {a}]" for a in range(1, p + 1))  # JAGS sees that this is conjugate.
    labels = {"z": result.memberships().to_numpy().argmax(axis=1) + 1}
    peers = jags(MIXTURE.replace("MEAN", mean), given, start | labels, list(start), jags_draws, by_column)
    peers["NumPyro"] = nuts(
        marginal, publish, nuts_draws, dense_mass=True, init_strategy=numpyro.infer.init_to_value(values=start)
    )
    return against(own, peers, 3)


CHOICE = """model {
  for (s in 1:length(chosen)) {
    for (j in 1:3) { odds[s, j] <- exp(inprod(x[s, j, ], beta) + effect[subject[s]] * x[s, j, 1]) }
    chosen[s] ~ dcat(odds[s, ])
  }
  for (g in 1:max(subject)) { effect[g] ~ dnorm(0, 1 / sd^2) }
  for (a in 1:3) { beta[a] ~ dnorm(0, 1 / 25) }
  sd ~ dexp(1)
}"""


def choice(subjects: int = 200, tasks: int = 10) -> dict[str, str]:
    numpyro = numpyro_ready()
    import jax

    rng, sets = np.random.default_rng(1), subjects * tasks
    x, subject, names = (
        rng.normal(size=(sets, 3, 3)),
        np.repeat(np.arange(subjects), tasks),
        ["price", "time", "comfort"],
    )
    utility = x @ [-1.0, -0.5, 0.7] + 0.8 * rng.normal(size=subjects)[subject, None] * x[..., 0]
    chosen = (utility + rng.gumbel(size=(sets, 3))).argmax(axis=1)
    data = pd.DataFrame(x.reshape(-1, 3), columns=names).assign(
        subject=np.repeat(subject, 3), task=np.repeat(np.arange(sets), 3), y=np.eye(3)[chosen].ravel()
    )
    bayes = BAYES | dict(nmc=5000, nbi=500, coeffprior=priors.Normal(sd=5), groupprior=priors.Exponential(rate=1))
    own = ours(
        lambda: fit("y ~ price + time + comfort + (price | subject)", data, family=families.Choice("task"), bayes=bayes)
    )
    others = x[np.arange(sets)[:, None], (chosen[:, None] + [1, 2]) % 3] - x[np.arange(sets), chosen][:, None]
    others = others.reshape(subjects, tasks, 2, 3).transpose(3, 2, 1, 0).copy()

    def model() -> None:
        kinds = numpyro.distributions
        beta, sd = numpyro.sample("beta", kinds.Normal(0, 5).expand((3,))), numpyro.sample("sd", kinds.Exponential(1))
        price = beta[0] + sd * numpyro.sample("z", kinds.Normal(0, 1).expand((subjects,)))
        odds = jax.numpy.exp(price * others[0] + beta[1] * others[1] + beta[2] * others[2])
        numpyro.factor("likelihood", -jax.numpy.log1p(odds[0] + odds[1]).sum())

    def publish(sites: dict) -> dict:
        return dict(zip(names, np.moveaxis(sites["beta"], -1, 0))) | {"sd(price|subject)": sites["sd"].reshape(2, -1)}

    given = {"x": x, "chosen": chosen + 1, "subject": subject + 1}
    peers = jags(CHOICE, given, {"sd": 1.0}, ["beta", "sd"], 400, publish) | {
        "NumPyro": nuts(model, publish, 10_000, 300)
    }
    return against(own, peers, 3)


def pumps(kind: str) -> dict[str, str]:
    """Failures of ten pumps (Gaver and O'Muircheartaigh, 1987), with the rates integrated out."""
    numpyro = numpyro_ready()
    import math

    import jax
    import numba
    from scipy import special

    x = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22.0])
    t = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])

    def terms(alpha, beta, lgamma=special.gammaln, log=np.log):
        return lgamma(x + alpha) - lgamma(alpha) + alpha * log(beta) - (x + alpha) * log(beta + t)

    @numba.njit
    def compiled(alpha, beta):
        total = len(x) * (alpha * math.log(beta) - math.lgamma(alpha))
        for i in range(len(x)):
            total += math.lgamma(x[i] + alpha) - (x[i] + alpha) * math.log(beta + t[i])
        return total

    loglike = {
        "Python": lambda alpha, beta: terms(alpha, beta).sum(),
        "vectorized": lambda alpha, beta: terms(alpha[:, None], beta[:, None]).sum(axis=1),
        "Numba": compiled,
    }[kind]
    prior = {"alpha": priors.Exponential(rate=1), "beta": priors.Gamma(shape=0.1, rate=1)}
    own = ours(lambda: bayesreg.mcmc(loglike, prior, BAYES | {"nmc": 25_000}, vectorized=kind == "vectorized"))

    def model() -> None:
        alpha = numpyro.sample("alpha", numpyro.distributions.Exponential(1))
        beta = numpyro.sample("beta", numpyro.distributions.Gamma(0.1, 1))
        numpyro.factor("likelihood", terms(alpha, beta, jax.lax.lgamma, jax.numpy.log).sum())

    return against(own, {"NumPyro": nuts(model, dict, 50_000, dense_mass=True)}, 1)


WORKLOADS = {
    "mixture, galaxies, 3 components": functools.partial(mixture, galaxies, 20_000, 200_000, 20_000),
    "mixture of 2 regressions, 500 rows": functools.partial(mixture, two_lines, 20_000, 2_000, 10_000),
    "choice, 2,000 sets, random price for 200 subjects": choice,
    **{f"mcmc, pumps, {kind}": functools.partial(pumps, kind) for kind in ("Python", "vectorized", "Numba")},
}
