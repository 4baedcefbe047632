"""The examples of docs/kernels.md run, and their assertions hold."""

import re
import runpy
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "kernels.md"


def test_the_examples_run(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples))
    assert {"shot", "walk", "integrate", "collatz"} <= runpy.run_path(str(script)).keys()
