"""Stated limits. Past them a call is refused before memory is taken."""

import os

from .errors import ModelError

COEFFICIENTS = 2_000
DEFAULT_JEFFREYS = 500
"""The most coefficients for which Jeffreys' prior, a determinant at every step, is taken without being asked for."""
FORMULA_TERMS = 5_000
MIXTURE_COMBINATIONS = 256
CHAINS = 256


def require_memory(numbers: float, what: str, remedy: str) -> None:
    """Refuse an array of this many doubles if it and its working copies cannot fit in the machine's memory."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 32e9
    if 8 * numbers > memory / 4:
        raise ModelError(
            f"{what} would take {8 * numbers / 1e9:,.1f} GB, over the limit of a quarter of this machine's memory "
            f"({memory / 4e9:,.1f} GB). {remedy}"
        )
