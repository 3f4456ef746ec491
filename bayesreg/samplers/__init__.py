"""Exact samplers, one to a file, and the rule that picks among them. None of them knows a family."""
