"""The examples in the docs run, their assertions hold, and their links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(tmp_path, page):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples(page)))
    assert "shoal" in runpy.run_path(str(script))


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_the_example_programs_run(path, device, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path))["main"](device)
    assert capsys.readouterr().out


def test_links_lead_to_files_and_the_readme_lists_every_page():
    links = {
        (page.parent / target).resolve()
        for page in PAGES
        for target in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text())
    }
    assert [link for link in links if not link.exists()] == []
    assert [page for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
