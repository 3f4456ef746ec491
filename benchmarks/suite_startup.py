"""From starting Python to a printed report."""

import functools
import statistics
import tempfile

from .measure import in_new_process

SCRIPT = "from bayesreg import datasets, fit; print(fit({!r}, datasets.load({!r}), family={!r}, bayes=dict(seed=1)))"
FITS = {
    "linear": ("y ~ logx1", "simulated_surgery", "normal"),
    "logistic": ("low ~ age + lwt + race + smoke", "birthwt", "binomial"),
    "Cox": ("Surv(time, status) ~ trt + celltype + karno", "veteran", "cox"),
}


def row(arguments: tuple[str, ...]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (in_new_process(SCRIPT.format(*arguments), NUMBA_CACHE_DIR=cache)[1] for _ in range(4))
    return {"Very first run, s": f"{first:.1f}", "A new process, s": f"{statistics.median(later):.2f}"}


WORKLOADS = {name: functools.partial(row, arguments) for name, arguments in FITS.items()}
