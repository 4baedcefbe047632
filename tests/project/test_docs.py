"""The examples in the docs run, their assertions hold, and their links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

from shoal._array import creation
from shoal._backends.cpu import threads
from shoal._backends.cuda import emitter
from shoal._frontend import arrays, layouts, operators, placing, recursion, scalars, tracer
from shoal._ir import annotations, notes, program
from shoal._kernel import partition
from shoal._primitives import algebra
from shoal._runtime import views
from shoal.ops import _images
from shoal.plugins import _reading

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(tmp_path, page):
    if "import dask" in page.read_text():
        pytest.importorskip("dask")
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples(page)))
    assert "shoal" in runpy.run_path(str(script))


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_the_example_programs_run(path, device, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path))["main"](device)
    assert capsys.readouterr().out


def test_the_pictures_are_small():
    sizes = {path.name: path.stat().st_size for path in ROOT.glob("docs/images/*")}
    assert max(sizes.values()) < 80_000, sizes


def test_the_page_of_examples_lists_every_program():
    listed = re.findall(r"\.\./examples/(\w+\.py)", (ROOT / "docs/examples.md").read_text())
    assert set(listed) == {path.name for path in ROOT.glob("examples/*.py")}


def test_the_page_of_limits_has_the_sizes_of_the_code():
    table = (ROOT / "docs/limits.md").read_text().split("## Sizes")[1].split("##")[0]
    rows = re.findall(r"^\| (.+) \| ([\d,]+) \|$", table, re.MULTILINE)
    assert {name.partition(":")[0]: int(size.replace(",", "")) for name, size in rows} == {
        "Samples in a batch": program.MAX_SAMPLES,
        "Elements of one of a sample's arrays": annotations.MAX_ARRAY_SIZE,
        "Items of a list, or elements taken one by one": placing.MAX_UNROLLED,
        "Iterations unrolled by one nest of loops": tracer.MAX_UNROLLING,
        "Operations, or inlined calls, in a kernel": tracer.MAX_OPERATIONS,
        "Depth of inlined calls": tracer.MAX_CALL_DEPTH,
        "Places where a sample can fail": tracer.MAX_SITES,
        "Words of a GPU launch": emitter._MAX_WORDS,
        "Different calls in one recursion": recursion.MAX_RECURSIVE_CALLS,
        "Lengths that one list can have, by the path taken": layouts.MOST_SIZES,
        "Lines that warn or log": notes.MOST_LOGS - 1,
        "Numbers in one `print`": (notes._PRINTED_WORDS - 1) // 2,
        "Bits of a product of constants": operators.MAX_CONSTANT_BITS,
        "Bits of a power or a shift of constants": scalars._MAX_FOLDED_BITS,
        "Axes of an argument or a result": views.MAX_AXES,
        "Axes of a table that a kernel computes with as a whole": arrays._MOST_AXES,
        "Axes of a new `shoal.Array`": creation._MAX_AXES,
        "Numbers in an element of `reduce` or `scan`": algebra.MAX_STATE,
        "Side of a pooling window": _images._LARGEST_WINDOW,
        "Parts from `Partition.split`": partition._MOST_PARTS,
        "Words of a plugin's arguments": _reading._MOST_WORDS,
        "Threads of a CPU kernel": threads._MAX_THREADS,
    }


def test_links_to_sections_lead_to_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = [
        (page.name, target, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text())
        if anchor not in anchors(page.parent / target if target else page)
    ]
    assert broken == []


def test_links_lead_to_files_and_the_readme_lists_every_page():
    links = {
        (page.parent / target).resolve()
        for page in PAGES
        for target in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text())
    }
    assert [link for link in links if not link.exists()] == []
    assert [page for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_architectures_kernel_has_the_ir_that_it_shows(tmp_path, capsys):
    page = ROOT / "docs/architecture.md"
    (script := tmp_path / "kernel.py").write_text(examples(page)[0])
    runpy.run_path(str(script))
    shown = re.search(r"```text\n(.*?)```", page.read_text(), re.DOTALL)[1]
    assert capsys.readouterr().out.split() == shown.split()
