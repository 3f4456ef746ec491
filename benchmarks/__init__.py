"""Speed and memory, beside the peers. `python -m benchmarks` runs every `suite_*.py`."""
