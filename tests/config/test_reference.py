import re
from pathlib import Path

import pytest

from docs.generate import pages
from harnest_otel.config import load_config
from harnest_otel.pipeline.plan.profiles import make_plan
from harnest_otel.pipeline.plan.warnings import warnings

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(path for path in (ROOT / "examples").rglob("*") if path.suffix in (".yaml", ".json"))


def test_the_generated_pages_are_current():
    for path, text in pages().items():
        assert path.read_text("utf-8") == text, "run: python docs/generate.py"


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_is_valid_and_earns_no_warning(path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    assert warnings(make_plan(load_config(path))[0]) == []


@pytest.mark.parametrize("page", ["reference/configuration.md", "reference/metrics.md", "guides/conversations.md"])
def test_the_config_shown_on_a_page_is_valid(page, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    (shown,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    (tmp_path / "config.yaml").write_text(shown)
    assert warnings(make_plan(load_config(tmp_path / "config.yaml"))[0]) == []
