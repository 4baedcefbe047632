"""The benchmarks' figures land in their own places on the page."""

import pytest

from benchmarks.publish import PAGE, SECTIONS, with_section


def test_a_section_is_replaced_and_nothing_else():
    rest = "<!-- end -->\ntext\n<!-- b -->\n<!-- end -->\n"
    first = with_section(f"<!-- a -->\n{rest}", "a", "old")
    assert first == f"<!-- a -->\n\nold\n\n{rest}"
    assert with_section(first, "a", "new\n") == first.replace("old", "new")
    with pytest.raises(SystemExit, match="no place for c"):
        with_section(first, "c", "")


def test_the_page_has_one_place_for_each_section():
    page = PAGE.read_text()
    assert {name: page.count(f"<!-- {name} -->") for name in SECTIONS} == dict.fromkeys(SECTIONS, 1)
    assert page.count("<!-- end -->") == len(SECTIONS)
