"""The peers, each set up as an expert would: two chains on two cores, flat priors, compilation not timed."""

import importlib.util
import logging
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from .measure import Timed, numpyro_ready, nuts
from .workloads import Workload


def _design(workload: Workload) -> tuple[pd.DataFrame, list[str]]:
    data = workload.problem[1]
    return data, [column for column in data if column.startswith("x")]


def numpyro_nuts(workload: Workload) -> Timed:
    """A hand-written likelihood on a centred, QR-rotated design, with a dense mass matrix."""
    numpyro = numpyro_ready()
    import jax.numpy as jnp
    from jax.scipy.special import gammaln

    (data, names), family = _design(workload), workload.family
    if family == "cox":
        data = data.sort_values("time", ascending=False)
        ends = np.searchsorted(-data.time.to_numpy(), -data.time.to_numpy(), side="right") - 1
        ends, deaths = np.unique(ends[data.y == 1], return_counts=True)
    x, y = data[names].to_numpy(), data.y.to_numpy(float)
    x, names = (
        (x - x.mean(axis=0), names)
        if family == "cox"
        else (np.column_stack([np.ones(len(x)), x]), ["Intercept", *names])
    )
    q, r = np.linalg.qr(x)
    unit = np.sqrt(len(x)) * (y.std() if family == "normal" else 1.0)
    q, pull, (counts, repeats) = jnp.asarray(q * unit), (q * unit).T @ y, np.unique(y, return_counts=True)
    flat = numpyro.distributions.ImproperUniform(numpyro.distributions.constraints.real, (), (len(names),))

    def model() -> None:
        gamma = numpyro.sample("gamma", flat)
        eta = q @ gamma
        if family == "normal":
            log_phi = numpyro.sample(
                "log_phi", numpyro.distributions.ImproperUniform(flat.support.base_constraint, (), ())
            )
            value = -0.5 * (len(y) * log_phi + jnp.sum((y - eta) ** 2) * jnp.exp(-log_phi) / y.var())
        elif family == "negbin":
            size = 1 / numpyro.sample("Dispersion", numpyro.distributions.Gamma(0.5, 0.1))
            value = repeats @ (gammaln(counts + size) - gammaln(size)) + len(y) * size * jnp.log(size)
            value += pull @ gamma - (y + size) @ jnp.log(size + jnp.exp(eta))
        elif family == "cox":
            value = pull @ gamma - deaths @ jnp.log(jnp.cumsum(jnp.exp(eta))[ends])
        else:
            value = pull @ gamma - jnp.sum(jnp.exp(eta) if family == "poisson" else jnp.logaddexp(0.0, eta))
        numpyro.factor("likelihood", value)

    def publish(sites: dict) -> dict:
        beta = sites.pop("gamma") @ np.linalg.inv(r / unit).T
        sites = {"Dispersion": np.exp(sites["log_phi"]) * y.var()} if family == "normal" else sites
        return {name: beta[..., j] for j, name in enumerate(names)} | sites

    start = numpyro.infer.init_to_uniform(radius=0.05)
    warmup = 1000 if len(names) > 50 else 300
    return nuts(model, publish, workload.peer_draws, warmup, dense_mass=True, init_strategy=start)


def nutpie_nuts(workload: Workload, low_rank: bool) -> Timed:
    """Bambi's model, compiled by nutpie. Bambi centres the columns itself."""
    import bambi
    import nutpie

    logging.disable(logging.INFO)
    (data, names), flat = _design(workload), bambi.Prior("Flat")
    family = {"normal": "gaussian", "binomial": "bernoulli", "negbin": "negativebinomial"}.get(
        workload.family, workload.family
    )
    model = bambi.Model(workload.problem[0], data, family=family, priors={"common": flat, "Intercept": flat})
    model.build()
    compiled = nutpie.compile_pymc_model(model.backend.model, var_names=[v.name for v in model.backend.model.free_RVs])
    start = time.perf_counter()
    trace = nutpie.sample(
        compiled, draws=workload.peer_draws // 2, tune=500, chains=2, cores=2, seed=1, progress_bar=False,
        adaptation="low_rank" if low_rank else "diag",
    )  # fmt: skip
    seconds = time.perf_counter() - start
    return Timed({name: np.asarray(trace.posterior[name]) for name in names}, seconds)


def r_peer(workload: Workload, package: str) -> Timed:
    """MCMCpack or rstanarm, timed within R by `peers.R`."""
    formula, data = workload.problem
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        arguments = [package, workload.family, formula, str(workload.peer_draws // 2), folder]
        done = subprocess.run(
            ["Rscript", Path(__file__).with_name("peers.R"), *arguments], capture_output=True, text=True, check=True
        )
        draws = np.fromfile(Path(folder, "draws.bin")).reshape(2, -1, workload.peer_draws // 2)
    names = ["Intercept", *_design(workload)[1]]
    return Timed({name: draws[:, j] for j, name in enumerate(names)}, float(done.stdout.split()[-1]))


def all_peers(workload: Workload, slow: bool) -> dict[str, Timed]:
    """Every installed peer that fits the model. Without `slow`, not the two that take minutes on large data."""
    peers = {"NumPyro": numpyro_nuts(workload)}
    if workload.family != "cox" and importlib.util.find_spec("bambi"):
        peers["nutpie low-rank"] = nutpie_nuts(workload, low_rank=True)
        peers |= {"nutpie": nutpie_nuts(workload, low_rank=False)} if slow else {}
    if workload.family != "cox" and shutil.which("Rscript"):
        peers |= {"MCMCpack": r_peer(workload, "MCMCpack")} if workload.family != "negbin" else {}
        peers |= {"rstanarm": r_peer(workload, "rstanarm")} if slow else {}
    return peers
