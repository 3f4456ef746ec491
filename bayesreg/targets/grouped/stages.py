"""From the normal approximation to the stages that place the effects."""

import numpy as np
from scipy import linalg, sparse

from bayesreg.runtime.arrays import Bools, Floats, Ints
from bayesreg.targets.grouped.factors import nested
from bayesreg.targets.grouped.kernels import Stages
from bayesreg.targets.grouped.laplace import Laplace, LatentModel, block_diagonal, clipped, diagonal_blocks


def joint_factors(latent: LatentModel) -> int:
    """How many of the coarsest factors share a block with the linear parameters, at the cost of its size cubed.

    The coefficients' uncertainty follows an SD closely only where the levels are few, so those may cost more.
    """
    if latent.dense.columns.bounded.any():
        return 0
    size, count, budget = len(latent.linear), 0, max(4e4, 3 * latent.dense.cost)
    for factor in latent.factors:
        size += factor.size
        few = len(factor.levels) <= max(12, 1.5 * latent.p)
        if size**3 > budget * (8 if few else 1):
            break
        count += 1
    return count


def build(laplace: Laplace, joint: int) -> Stages:
    """At the approximation's own hyperparameters, every stage follows the parameters before it as that does."""
    latent, b = laplace.latent, laplace.b
    factors, head, linear = latent.factors, latent.head, len(latent.linear)
    inner = sum(factor.size for factor in factors[:joint])
    cross = np.hstack([laplace.cross @ laplace.root, laplace.times(np.eye(len(b), inner))])
    solved = laplace.solve(np.column_stack([cross, laplace.by_b + laplace.by_b_prior]), joint)
    response, mode = -solved[:, :-1], b + solved[:, -1]
    reference = np.concatenate([np.zeros(linear), b[:inner]])
    table: list[tuple[int, ...]] = []
    information: list[Floats] = []
    places: list[Ints] = []
    flat_prior, pull = np.zeros((linear + 1, linear)), np.zeros(head + len(b))

    def add(start: int, blocks: Floats, band: int, own_places: Ints) -> None:
        table.append((start, *blocks.shape[:2], band, sum(map(len, information)), sum(map(len, places))))
        information.append(blocks.ravel())
        places.append(own_places.ravel())

    if joint:
        gram = np.vstack(
            [np.hstack([laplace.root.T @ laplace.gram @ laplace.root, cross[:inner, :linear].T]), cross[:inner]]
        )
        gram = _semidefinite(gram + cross.T @ response)
        slope = np.concatenate([laplace.by_linear @ laplace.root, laplace.by_b[:inner]]) - cross.T @ solved[:, -1]
        pull[head - linear : head + inner] = slope + gram @ reference
        flat_prior[:-1] = laplace.root.T @ laplace.linear_precision @ laplace.root + 1e-10 * np.eye(linear)
        flat_prior[-1] = laplace.by_linear_prior @ laplace.root
        repeated = [factor.places + 1 for factor in factors[:joint] for _ in factor.levels]
        own = linalg.block_diag(np.zeros((linear, linear), np.int64), *repeated) - 1
        add(head - linear, gram[None], max(factor.width for factor in factors[:joint]), own)
    blocks, coupling = _eliminated(laplace, joint)
    for factor, own in zip(factors[joint:], blocks):
        add(factor.start, own, factor.width, factor.places)
    diagonal = [sparse.csr_array((inner, inner)), *map(block_diagonal, blocks)]
    triangle = sparse.block_diag(diagonal, format="csr") + laplace.precision + coupling
    dense = (triangle @ response)[inner:]
    pull[head + inner :] = (triangle @ mode)[inner:] - dense @ reference
    dense[:, :linear] = dense[:, :linear] @ _to_whitened(laplace)
    row_start = np.concatenate([np.zeros(head), coupling.indptr]).astype(np.uint64)
    return Stages(
        np.array(table, np.int64), bool(joint), flat_prior, np.concatenate(information), np.concatenate(places), pull,
        np.ascontiguousarray(dense.T), row_start, (coupling.indices + head).astype(np.uint32), -coupling.data,
    )  # fmt: skip


def _semidefinite(matrix: Floats) -> Floats:
    scale = np.sqrt(np.maximum(np.abs(np.diag(matrix)), 1e-300))
    values, vectors = clipped(matrix / scale / scale[:, None], 0.0)
    vectors *= scale[:, None]
    return np.asarray(vectors * values @ vectors.T)


def _to_whitened(laplace: Laplace) -> Floats:
    """From changes in the coefficients themselves, and in the unconstrained auxiliaries, to whitened coordinates."""
    latent = laplace.latent
    slopes = np.where(latent.linear < latent.p, latent.parameters(laplace.theta).slopes[latent.linear], 1.0)
    scale = np.linalg.norm(latent.axes, axis=1)
    return np.asarray(np.linalg.solve(laplace.root, np.linalg.inv(latent.axes / scale[:, None]) / (scale * slopes)))


def _eliminated(laplace: Laplace, joint: int) -> tuple[list[Floats], sparse.csr_array]:
    """Each plain stage's blocks of information, and its sparse information with the plain stages before it.

    A factor's own effects are integrated out of those that it is nested in. Between crossed factors that would fill
    the matrix, and changes little.
    """
    latent, information = laplace.latent, laplace.information
    factors, size = latent.factors[joint:], len(laplace.b)
    owner = np.repeat(np.arange(len(latent.factors)) - joint, [factor.size for factor in latent.factors])

    def without(codes: Ints, rows: sparse.csr_array, inverse: sparse.sparray, before: int) -> sparse.csr_array:
        parents = np.isin(owner, [k for k in range(before) if nested(codes, factors[k].codes)])
        if not parents.any():
            return information
        to_parents, to_others = (_columns(rows, kept) for kept in (parents, ~parents & (owner >= 0) & (owner < before)))
        mixed = to_parents.T @ (inverse @ to_others)
        return (information - to_parents.T @ (inverse @ to_parents) - mixed - mixed.T).tocsr()

    if latent.absorbed is not None:
        inverse = sparse.diags_array(1 / np.maximum(laplace.baseline_weights, 1e-300))
        information = without(latent.absorbed, laplace.absorbing, inverse, len(factors))
    blocks, couplings = [], []
    for k, factor in reversed(list(enumerate(factors))):
        start = factor.start - latent.head
        own = diagonal_blocks(information, start, len(factor.levels), factor.width)
        blocks.append(np.maximum(own, 0.0) if factor.width == 1 else own)
        rows = information[start : start + factor.size]
        couplings.append(_columns(rows, (owner >= 0) & (owner < k)))
        if k:
            inverse = block_diagonal(np.linalg.inv(own + laplace.precisions[joint + k]))
            information = without(factor.codes, rows, inverse, k)
    couplings.append(sparse.csr_array((int((owner < 0).sum()), size)))
    return blocks[::-1], sparse.vstack(couplings[::-1], format="csr")


def _columns(matrix: sparse.csr_array, kept: Bools) -> sparse.csr_array:
    """The matrix with its other columns zero."""
    matrix = (matrix * kept.astype(float)).tocsr()
    matrix.eliminate_zeros()
    return matrix
