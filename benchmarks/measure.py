"""Timing, effective sample sizes, and the comparison of posteriors that every suite shares.

A suite's `WORKLOADS` maps a name to a function that gives one row of its table, as a dict.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats


class Timed(NamedTuple):
    """Each parameter's draws, with a row per chain, and the seconds that they took."""

    chains: dict[str, np.ndarray]
    seconds: float

    @property
    def ess(self) -> float:
        """The smallest bulk or tail ESS."""
        bulk = (array_stats.ess(v, method="bulk") for v in self.chains.values())
        tail = (array_stats.ess(v, method="tail", prob=(0.05, 0.95)) for v in self.chains.values())
        return float(min(*bulk, *tail))

    @property
    def rate(self) -> float:
        return self.ess / self.seconds


def warm(call: Callable[[], Any], repeats: int = 3) -> tuple[Any, float]:
    """The call's result, and its median seconds after one untimed call."""
    call()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)


def ours(call: Callable[[], Any], repeats: int = 3) -> Timed:
    """A whole warm `fit` call."""
    result, seconds = warm(call, repeats)
    return Timed(result.chains, seconds)


def numpyro_ready() -> Any:
    """NumPyro in double precision with a device for each of two chains. Call it before anything else touches JAX."""
    import numpyro

    numpyro.set_host_device_count(2)
    numpyro.enable_x64()
    return numpyro


def nuts(
    model: Callable[[], None], publish: Callable[[dict], dict], draws: int, warmup: int = 500, **options: Any
) -> Timed:
    """NumPyro's NUTS, two chains in parallel, compiled beforehand. `publish` turns its sites into our parameters."""
    numpyro = numpyro_ready()
    import jax

    def chain(key: Any) -> dict:
        mcmc = numpyro.infer.MCMC(
            numpyro.infer.NUTS(model, **options), num_warmup=warmup, num_samples=draws // 2, progress_bar=False
        )
        mcmc.run(key)
        return mcmc.get_samples()

    keys = jax.random.split(jax.random.PRNGKey(1), 2)
    compiled = jax.pmap(chain).lower(keys).compile()
    start = time.perf_counter()
    sites = jax.block_until_ready(compiled(keys))
    seconds = time.perf_counter() - start
    return Timed(publish({name: np.asarray(values) for name, values in sites.items()}), seconds)


def gap(a: Timed, b: Timed) -> float:
    """The largest difference between two posteriors' means, in Monte Carlo errors."""

    def error(values: np.ndarray) -> float:
        return float(array_stats.mcse(values, method="mean"))

    pairs = [(values, b.chains[name]) for name, values in a.chains.items() if name in b.chains]
    return max(abs(x.mean() - y.mean()) / np.hypot(error(x), error(y)) for x, y in pairs)


def against(own: Timed, peers: Mapping[str, Timed], target: float) -> dict[str, str]:
    """A table row: our rate beside the peers', and how far our means are from the fastest peer's."""
    rates, rate = {name: peer.rate for name, peer in peers.items()}, own.rate
    best = max(rates, key=rates.__getitem__)
    return {
        "bayesreg, ESS/s": f"{rate:,.0f}",
        "Seconds": f"{own.seconds:.3g}",
        "Peers, ESS/s": "; ".join(f"{name} {rates[name]:,.0f}" for name in sorted(rates, key=rates.__getitem__)[::-1]),
        "Ratio": f"{rate / rates[best]:.1f}x",
        "Target": f"{target:g}x" + " (missed)" * (rate < target * rates[best]),
        "Gap, MC errors": f"{gap(own, peers[best]):.1f}",
    }


def in_new_process(code: str, **environment: str) -> tuple[str, float, float]:
    """What a script prints, its seconds from start to exit, and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, env=os.environ | environment
    )
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"This script failed:\n{code}")
    return printed.strip(), time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
