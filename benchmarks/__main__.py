"""`python -m benchmarks [suite[:workload] ...]` prints each suite's table as Markdown."""

import importlib
import sys
from pathlib import Path


def main() -> None:
    suites = sorted(path.stem.removeprefix("suite_") for path in Path(__file__).parent.glob("suite_*.py"))
    for wanted in sys.argv[1:] or suites:
        suite, _, only = wanted.partition(":")
        print(f"\n### {suite}\n", flush=True)
        header = None
        for name, workload in importlib.import_module(f"benchmarks.suite_{suite}").WORKLOADS.items():
            if only in name:
                row = {"Workload": name, **workload()}
                if header != list(row):
                    print("\n" * bool(header) + f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
                    header = list(row)
                print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


main()
