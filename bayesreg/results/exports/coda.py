"""BUGS's CODA format: an index of each parameter's lines, and for each chain a file of iterations and values."""

import contextlib
import io
import itertools
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
lazy import pyarrow as pa
lazy from pyarrow import csv

from bayesreg.errors import ModelError, listing
from bayesreg.io.inputs import Inputs, identify
from bayesreg.io.output import FilePath, atomic, check_writable
from bayesreg.posterior.draws import by_chain, chain_order
from bayesreg.runtime.arrays import Floats

_ENTRY = re.compile(r'\s*(?:"(.*)"|(\S.*?))\s+(\d+)\s+(\d+)\s*')


def read_coda(index: FilePath, *chains: FilePath) -> pd.DataFrame:
    """Draws from the CODA files of BUGS, JAGS or `to_coda`, in the form of `outpost`."""
    if not chains:
        raise ModelError("Give the index file and then a file for each chain, as in read_coda('a.ind', 'a1.out').")
    if len({Path(chain).expanduser().resolve() for chain in chains}) < len(chains):
        raise ModelError("A chain's file is given twice, which would overstate the effective sample size.")
    spans = _read_index(index)
    frames = [_read_chain(chain, spans) for chain in chains]
    for number, frame in enumerate(frames, 1):
        frame.insert(1, "Chain", number)
    draws = pd.concat(frames, ignore_index=True)
    draws.attrs["inputs"] = identify(*(Path(path).expanduser() for path in (index, *chains)))
    return draws


def _read_index(path: FilePath) -> dict[str, slice]:
    try:
        lines = Path(path).expanduser().read_text(encoding="utf-8-sig").split("\n")
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path} as UTF-8 text: {error}") from error
    spans: dict[str, slice] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        entry = _ENTRY.fullmatch(line)
        if not entry or not 0 < int(entry[3]) <= int(entry[4]):
            raise ModelError(
                f"{path} is not a CODA index: line {number} is {line[:60]!r}, not a name with its first and last line. "
                "Give the index file first."
            )
        name = entry[2] or entry[1].replace('\\"', '"')
        if name in spans or name in ("Iteration", "Chain"):
            raise ModelError(f"The name {name} in line {number} of {path} is taken. Rename it.")
        spans[name] = slice(int(entry[3]) - 1, int(entry[4]))
    ordered = sorted(spans.values(), key=lambda span: span.start)
    if not ordered or any(a.stop > b.start for a, b in itertools.pairwise(ordered)):
        raise ModelError(f"{path} is not a CODA index: it is empty, or gives two parameters the same lines.")
    return spans


def _read_chain(path: FilePath, spans: dict[str, slice]) -> pd.DataFrame:
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig").strip()
        table = np.loadtxt(io.StringIO(text), comments=None, ndmin=2) if text else np.empty((0, 2))
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path} as a CODA chain, an iteration and a value to a line: {error}") from error
    needed = max(span.stop for span in spans.values())
    if table.shape != (needed, 2):
        raise ModelError(
            f"{path} has {len(table):,} lines of {table.shape[1]} numbers, but its index describes "
            f"{needed:,} lines of 2. It is cut short, or belongs to another index."
        )
    if (bad := np.isnan(table).any(axis=1) | (table[:, 0] != np.round(table[:, 0]))).any():
        raise ModelError(f"Line {bad.argmax() + 1} of {path} is not a whole iteration number and a value.")
    first = next(iter(spans))
    iteration = table[spans[first], 0]
    if (np.diff(iteration) <= 0).any():
        raise ModelError(f"The iterations of {first} in {path} do not rise. The file may belong to another index.")
    if others := [name for name, span in spans.items() if not np.array_equal(table[span, 0], iteration)]:
        raise ModelError(
            f"In {path}, {listing(others)} and {first} were kept at different iterations, so their draws cannot be "
            "paired. Export them over the same iterations."
        )
    return pd.DataFrame({"Iteration": iteration.astype(np.int64)} | {name: table[s, 1] for name, s in spans.items()})


def write_coda(draws: pd.DataFrame, stem: FilePath, inputs: Inputs) -> list[Path]:
    """No file is replaced until all are written. Then any further chains of the export that was there are deleted."""
    if not isinstance(stem, str | os.PathLike):
        raise ModelError(f"Expected the start of the files' names, such as 'draws', not {stem!r}.")
    chains, order = by_chain(draws), chain_order(draws)
    count, n = order.shape
    iteration = (
        draws["Iteration"].to_numpy()[order] if "Iteration" in draws else np.tile(np.arange(1, n + 1), (count, 1))
    )
    ends = [".ind", *(f"{k + 1}.out" for k in range(count))]
    paths = [check_writable(os.fspath(stem) + end, (".ind", ".out"), inputs) for end in ends]
    for path in paths[1:]:
        if path.exists() and (owner := _other_index(path, paths[0])):
            raise ModelError(f"Cannot write {path}: it is a chain of {owner}. Choose another stem.")
    stale = [check_writable(path, inputs=inputs) for path in _chains_after(count, paths[0])]
    with contextlib.ExitStack() as stack:
        index, *outputs = (stack.enter_context(atomic(path)) for path in paths)
        entries = (f"{_quoted(name)} {j * n + 1} {(j + 1) * n}\n" for j, name in enumerate(chains))
        index.write_text("".join(entries), encoding="utf-8")
        for k, output in enumerate(outputs):
            _write_chain(output, iteration[k], [values[k] for values in chains.values()])
    for path in stale:
        try:
            path.unlink()
        except OSError as error:
            raise ModelError(f"Cannot delete {path}, a chain of an earlier export: {error.strerror}.") from error
    return paths


def _chains_after(count: int, index: Path) -> list[Path]:
    """The files after the first `count` chains, for as long as they are chains of this index and of no other."""
    found: list[Path] = []
    while True:
        chain = index.with_name(f"{index.name.removesuffix('.ind')}{count + len(found) + 1}.out")
        if not _is_chain_of(chain, index) or _other_index(chain, index):
            return found
        found.append(chain)


def _other_index(chain: Path, index: Path) -> Path | None:
    """The name run11.out suits chain 11 of run.ind and also chain 1 of run1.ind, which has the better claim."""
    name = chain.name.removesuffix(".out")
    ends = range(len(index.name.removesuffix(".ind")) + 1, len(name))
    longer = (chain.with_name(f"{name[:end]}.ind") for end in ends if name[end] != "0")
    return next((other for other in longer if _is_chain_of(chain, other)), None)


def _is_chain_of(chain: Path, index: Path) -> bool:
    try:
        _read_chain(chain, _read_index(index))
    except ModelError:
        return False
    return True


def _quoted(name: str) -> str:
    """As R's read.table needs it."""
    if not name.isprintable():
        raise ModelError(f"A CODA index cannot hold the name {name!r}. Rename that column or level.")
    return '"' + name.replace('"', '\\"') + '"' if re.search(r"""[\s#'"]""", name) else name


def _write_chain(path: Path, iteration: np.ndarray, parameters: list[Floats]) -> None:
    table = pa.table({"iteration": np.tile(iteration, len(parameters)), "value": np.concatenate(parameters)})
    csv.write_csv(table, path, csv.WriteOptions(include_header=False, delimiter=" "))
