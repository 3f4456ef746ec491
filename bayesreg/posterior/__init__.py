"""Summaries, diagnostics and queries on plain draws. Nothing here knows a model."""
