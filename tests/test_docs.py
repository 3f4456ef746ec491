"""Every Python example in the README and the manual runs. A page's examples share their variables."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): re.findall(r"^```python\n(.*?)^```", path.read_text(encoding="utf-8"), re.M | re.S)
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}


@pytest.mark.filterwarnings("error:NOT CONVERGED")
@pytest.mark.parametrize("page", [page for page, examples in PAGES.items() if examples])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "__main__"}
    for example in PAGES[page]:
        exec(compile(example, page, "exec"), variables)
