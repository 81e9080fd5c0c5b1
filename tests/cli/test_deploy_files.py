import subprocess
import sys
import zipfile
from pathlib import Path

from click.testing import CliRunner
from hatchling.builders.wheel import WheelBuilder

from harnest_otel.cli.main import main

ROOT = Path(__file__).parents[2]


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_wheel_alone_gives_the_repositorys_files(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    command = [sys.executable, "-m", "harnest_otel", "deploy-files", tmp_path / "out"]
    subprocess.run(command, cwd=tmp_path / "installed", check=True)
    written = contents(tmp_path / "out")
    rules = {f"prometheus/rules/{name}": text for name, text in contents(ROOT / "deploy/prometheus/rules").items()}
    assert written.items() > rules.items()
    assert {"grafana/dashboards/harnest-quality.json", "collector/beside.yaml"} < written.keys()

    CliRunner().invoke(main, ["deploy-files", str(tmp_path / "from-checkout")])
    assert contents(tmp_path / "from-checkout") == written


def test_an_upgrade_replaces_the_rules_and_keeps_the_users_settings(tmp_path):
    settings, rules = tmp_path / "prometheus/settings.yaml", tmp_path / "prometheus/rules/agents.yaml"
    rules.parent.mkdir(parents=True)
    for file in (settings, rules):
        file.write_text("earlier")
    assert f"Kept {settings}" in CliRunner().invoke(main, ["deploy-files", str(tmp_path)]).output
    assert (settings.read_text(), rules.read_text() == "earlier") == ("earlier", False)
