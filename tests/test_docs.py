import re
import subprocess
import sys
from pathlib import Path

import pytest

import harnest_otel
from tests.support.recordings import captures

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[2:]} <= set(
        re.findall(r"docs/[\w/-]+\.md", prose(PAGES[0]))
    )


@pytest.mark.parametrize("page", ["README.md", "docs/architecture.md"])
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`(\w+/[\w/]+\.py)`", prose(ROOT / page))
    assert named
    assert [name for name in named if not (ROOT / "harnest_otel" / name).exists()] == []


def test_the_python_api_is_what_its_page_lists():
    listed = re.findall(r"^\| (`.*?) \|", prose(ROOT / "docs/reference/python-api.md"), re.MULTILINE)
    names = re.findall(r"`(\w+)[^`]*`", " ".join(listed))
    assert sorted(getattr(harnest_otel, name).__name__ for name in names) == sorted(harnest_otel.__all__)


def test_the_python_example_runs(tmp_path):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/python-api.md").read_text("utf-8"), re.DOTALL
    )
    (capture,) = captures("adk_span_content/one_tool")
    capture.write(tmp_path / "traces")
    (tmp_path / "config.yaml").write_text("criteria: {contains: {expected: unicorn}}")
    shown = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert " contains 0.0 " in shown.stdout
