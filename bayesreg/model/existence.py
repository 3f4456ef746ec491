"""Directions in which a likelihood never falls: aliased columns, and separation in all its forms."""

from collections.abc import Callable

import numpy as np
lazy from scipy.optimize import linprog

from bayesreg.errors import ModelError
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.targets.columns import invert_upper, triangle

_ROUNDING = 1e-9


def independent_columns(root: Floats, lengths: Floats | None = None) -> Bools:
    """Which columns are not combinations of earlier ones, from the R of their QR decomposition, whatever the units.

    A column is aliased when what is left of it is rounding error: beside its length as given (`lengths`, if the columns
    were centred since), or beside what the first column, usually the intercept, leaves of it.
    """
    lengths = np.linalg.norm(root, axis=0) if lengths is None else lengths
    floor = np.maximum(1e-12 * lengths, 1e-7 * np.linalg.norm(root[1:], axis=0))
    keep = np.abs(np.diag(root)) > floor
    if keep.all():
        return keep
    basis = np.zeros_like(root)
    for j in range(len(keep)):
        rest = root[:, j]
        for _ in range(2):
            rest = rest - basis[:j].T @ (basis[:j] @ rest)
        keep[j] = np.linalg.norm(rest) > floor[j]
        if keep[j]:
            basis[j] = rest / np.linalg.norm(rest)
    return keep


def scores_prove_finite(matrix: Floats, root: Floats, score: Floats, signs: Floats) -> bool:
    """Whether scores near an optimum show that no direction is open, which spares the linear program.

    By Stiemke's lemma none is open if some weights, with each one-sided row's sign, sum the rows to zero. This tests
    that the small correction which makes the scores such weights changes no sign.
    """
    if not (score * signs > 0)[signs != 0].all():
        return False
    weights, to_unit = np.where(signs == 0, np.abs(score).max(), np.abs(score)), invert_upper(root)
    gram, total = np.zeros_like(root), np.zeros(len(root))
    for start in range(0, len(matrix), 8192):
        rows = matrix[start : start + 8192] @ to_unit
        gram += (rows.T * weights[start : start + 8192]) @ rows
        total += score[start : start + 8192] @ rows
    values = np.linalg.eigvalsh(gram)
    if not values[0] > 1e-8 * values[-1]:
        return False
    return bool(np.abs(matrix @ (to_unit @ np.linalg.solve(gram, total))).max() < 0.25)


def recession_directions(rising: Floats, level: Floats, more: Callable[[Floats], Floats] | None = None) -> Floats:
    """Columns that span the directions d with `rising @ d >= 0`, not all zero, and `level @ d = 0`.

    Together the rows must have full column rank. `more(d)` may give further rows of `rising` that d breaks, where
    there are too many to list.
    """
    root = triangle(np.vstack([triangle(rising), triangle(level)]))
    to_unit = invert_upper(root)
    space = to_unit @ _null_space(triangle(level) @ to_unit)
    if not space.shape[1]:
        return space

    def reduced(rows: Floats) -> Floats:
        inside, length = rows @ space, np.linalg.norm(rows @ to_unit, axis=1)
        return np.asarray(inside / np.maximum(length, 1e-300)[:, None])

    rows = reduced(rising)
    closed, active = np.ones(len(rows), bool), np.arange(0, len(rows), max(len(rows) // 500, 1))
    while closed.any():
        direction = _best_direction(rows[closed].sum(axis=0), rows[active])
        slack = rows @ direction
        broken = np.flatnonzero(slack < -100 * _ROUNDING)
        if len(broken := np.setdiff1d(broken, active)):
            active = np.concatenate([active, broken[np.argsort(slack[broken])[:500]]])
        elif more and len(new := reduced(more(space @ direction))) and (new @ direction).min() < -100 * _ROUNDING:
            active = np.concatenate([active, len(rows) + np.arange(len(new))])
            rows, closed = np.vstack([rows, new]), np.concatenate([closed, np.ones(len(new), bool)])
        elif (slack[closed] > 1e3 * _ROUNDING).any():
            closed &= slack <= 1e3 * _ROUNDING
        else:
            break
    if closed.all():
        return space[:, :0]
    free = space @ _null_space(triangle(rows[closed]))
    return np.asarray(free * (np.linalg.norm(free, axis=1) > 1e-6 * np.linalg.norm(to_unit, axis=1))[:, None])


def _null_space(square: Floats) -> Floats:
    _, values, vectors = np.linalg.svd(square)
    return np.asarray(vectors[values <= 1e-7 * max(values[0], 1.0)].T)


def _best_direction(gain: Floats, rows: Floats) -> Floats:
    tolerance = {"primal_feasibility_tolerance": _ROUNDING}
    solution = linprog(
        -gain / max(np.abs(gain).max(), 1e-300), -rows, np.zeros(len(rows)), bounds=(-1, 1), options=tolerance
    )
    if not solution.success:
        raise ModelError(f"The test for separation failed: {solution.message} Give the coefficients a proper prior.")
    return np.asarray(solution.x)


def interior_point(matrix: Floats, offset: Floats, domain: tuple[float, float], bounds: Floats, unit: float) -> Floats:
    """Coefficients within their bounds that keep every predictor within its domain."""
    scale = unit / np.linalg.norm(matrix, axis=0) * np.sqrt(len(matrix))
    rows = np.vstack([matrix * scale / unit, np.eye(len(scale))])
    lower = np.concatenate([(domain[0] - offset) / unit, bounds[0] / scale])
    upper = np.concatenate([(domain[1] - offset) / unit, bounds[1] / scale])
    sides, limit = np.vstack([-rows, rows]), np.concatenate([-lower, upper])
    finite = np.isfinite(limit)
    with_margin = np.column_stack([sides[finite], np.ones(finite.sum())])
    free = [(None, None)] * len(scale)
    solution = linprog(np.append(np.zeros(len(scale)), -1), with_margin, limit[finite], bounds=[*free, (None, 1)])
    if not solution.success:  # The margin may be negative, so the program is always feasible.
        raise ModelError(f"The search for coefficients that this link allows failed: {solution.message}")
    if solution.x[-1] <= 1e-9:
        raise ModelError(
            "No coefficients give every row a mean that the family allows under this link. Add an "
            "intercept, widen the priors' bounds, or use the log or logit link."
        )
    return np.asarray(solution.x[:-1] * scale)
