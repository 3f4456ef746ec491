"""Flags as ADaM has them: a tick, or else a blank that means no."""

TICKS = frozenset({"y", "yes", "x", "true"})
"""In lower case, what a flag holds in the rows that it marks. Its other rows are blank."""
