"""The finished replicates of a simulation, in a file with a line of JSON for each. docs/many-fits.md has the format."""

import contextlib
import json
import os
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from bayesreg.api.simulation.trial import Outcome
from bayesreg.errors import ModelError
from bayesreg.io.output import check_writable

_KIND, _FORMAT = "bayesreg simulation", 1


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = check_writable(path)
        self._header: dict[str, Any] = {}
        with self._blaming():
            if self.path.exists() and self.path.stat().st_size:
                with self.path.open("rb") as file:
                    self._header = json.loads(file.readline(1000))
                if (self._header["kind"], self._header["format"]) != (_KIND, _FORMAT):
                    raise ValueError

    @property
    def seed(self) -> int | None:
        """That of the run in the file, if there is one."""
        return self._header.get("seed")

    def resume(self, seed: int, fingerprint: int) -> dict[int, Any]:
        """The outcomes so far, by replicate. A last line that was cut short is dropped."""
        header = {"kind": _KIND, "format": _FORMAT, "seed": seed, "fingerprint": fingerprint}
        if self._header and self._header != header:
            raise ModelError(
                f"{self.path} is from a simulation with another seed, model, prob= or generate. Give this one a file "
                "of its own, or delete that one."
            )
        with self._blaming():
            if not self._header:
                self.path.write_text(json.dumps(header) + "\n", encoding="utf-8")
            content = self.path.read_bytes()
            whole = content[: content.rfind(b"\n") + 1]
            records = [json.loads(line) for line in whole.splitlines()[1:]]
            os.truncate(self.path, len(whole))
            return {number: [(_hashable(look), dict(row)) for look, row in looks] for number, looks in records}

    def append(self, outcomes: Mapping[int, Outcome]) -> None:
        records = [[number, [(look, list(row.items())) for look, row in looks]] for number, looks in outcomes.items()]
        text = "".join(json.dumps(record, default=_plain) + "\n" for record in records)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(text)

    @contextlib.contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ModelError(f"Cannot use the checkpoint {self.path}: {error}.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise ModelError(
                f"{self.path} is not a checkpoint of simulate, or is damaged. Choose another name."
            ) from error


def _plain(value: object) -> object:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    raise ModelError(
        f"A checkpoint holds numbers and text, but keep or a look's name gave a {type(value).__name__}. Record plain "
        "values, or leave out checkpoint=."
    )


def _hashable(look: Any) -> Hashable:
    return tuple(map(_hashable, look)) if isinstance(look, list) else look
