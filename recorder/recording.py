"""Installs a producer's packages in an environment of their own, and runs its application against the lab."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from recorder.lab import Lab, Transcript
from recorder.producers import ENVIRONMENTS, PRODUCERS, PYTHON_TRACING
from recorder.script import kind_of

APPS = Path(__file__).resolve().parent / "apps"
WORK = APPS.parent / ".work"

_TIMEOUT_SECONDS = 600
_KEY_PACKAGES = re.compile(
    r"google.(adk|genai)|litellm|lang(chain|graph|smith)($|.core|.openai)|openai|openinference|pydantic.ai|strands"
    r"|langfuse|llama.index.core|mlflow|openlit|traceloop"
    r"|opentelemetry.(sdk|instrumentation.(?!threading)|util.genai)",
    re.IGNORECASE,
)
# Nothing is inherited, so no real key, proxy or vendor endpoint can reach an application.
_OFFLINE = {
    "PATH": os.defpath,
    "PYTHONPATH": str(APPS),  # For sitecustomize.py.
    "LANG": "C.UTF-8",
    "OPENAI_API_KEY": "fake-key",
    "GOOGLE_API_KEY": "fake-key",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "TRACELOOP_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "DO_NOT_TRACK": "1",
}


def record(lab: Lab, name: str, played: list[str]) -> dict[str, Transcript]:
    """The transcript of each scenario that ran to its end."""
    producer = PRODUCERS[name]
    command, packages = _INSTALLERS.get(producer.app, _install_python)(producer.environment, producer.app)
    own_process = {"no_content": producer.hide or {}, "truncated": {"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "512"}}
    processes: dict[str, list[str]] = {}
    for scenario in played:
        processes.setdefault(kind_of(scenario) if kind_of(scenario) in own_process else "", []).append(scenario)
    transcripts = {}
    (WORK / f"{name}.log").write_text("")
    for kind, scenarios in processes.items():
        env = own_process.get(kind, {})
        lab.finished.clear()
        _run(lab, name, command, scenarios, producer.env | env)
        for scenario, transcript in lab.finished.items():
            transcript.setup = {
                "packages": packages,
                "env": producer.env | env,
                "instrumentors": producer.instrumentors,
            }
            transcripts[scenario] = transcript
    return transcripts


def _run(lab: Lab, name: str, command: list[str], scenarios: list[str], settings: dict[str, str]) -> None:
    options = {
        "instrument": PRODUCERS[name].instrumentors,
        "vendor": PRODUCERS[name].vendor,
        "litellm": name == "adk_litellm",
        "no_content": kind_of(scenarios[0]) == "no_content",
    }
    with tempfile.TemporaryDirectory(dir=WORK) as home, (WORK / f"{name}.log").open("a") as log:
        job = Path(home, "job.json")
        job.write_text(json.dumps({"script": lab.script, "url": lab.url, "scenarios": scenarios, "options": options}))
        env = _OFFLINE | {
            "HOME": home,
            "OTEL_SERVICE_NAME": lab.script["service"],
            "OTEL_EXPORTER_OTLP_ENDPOINT": lab.url,
            "OPENAI_BASE_URL": f"{lab.url}/v1",
            "LANGSMITH_ENDPOINT": f"{lab.url}/unused",
        }
        # Scenarios that did not finish have no transcript, which is reported.
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [*command, job], env=env | settings, cwd=home, stdout=log, stderr=log, timeout=_TIMEOUT_SECONDS
            )


@cache
def _install_python(environment: str, app: str) -> tuple[list[str], dict[str, str]]:
    WORK.mkdir(exist_ok=True)
    folder, uv = WORK / environment, [sys.executable, "-m", "uv", "--quiet"]
    requirements = f"{ENVIRONMENTS[environment]} {PYTHON_TRACING}".split()
    subprocess.run([*uv, "venv", "--no-project", "--allow-existing", "--python", sys.executable, folder], check=True)
    subprocess.run([*uv, "pip", "install", "--upgrade", "--python", folder, *requirements], check=True)
    installed = distributions(path=[str(path) for path in folder.glob("lib/*/site-packages")])
    versions = sorted((package.name, package.version) for package in installed if _KEY_PACKAGES.match(package.name))
    return [str(folder / "bin" / "python"), str(APPS / f"{app}_app.py")], dict(versions)


@cache
def _install_node(environment: str, app: str) -> tuple[list[str], dict[str, str]]:
    folder = WORK / environment
    shutil.rmtree(folder, ignore_errors=True)  # Else npm keeps the versions that it has.
    folder.mkdir(parents=True)
    subprocess.run(
        [
            "npm",
            "install",
            "--silent",
            "--no-audit",
            "--no-fund",
            "--prefix",
            folder,
            *ENVIRONMENTS[environment].split(),
        ],
        check=True,
    )
    versions = {
        package: json.loads((folder / "node_modules" / package / "package.json").read_bytes())["version"]
        for package in json.loads((folder / "package.json").read_bytes())["dependencies"]
    }
    # Node looks for packages beside the program.
    return [shutil.which("node") or "node", str(shutil.copy(APPS / f"{app}_app.mjs", folder))], versions


@cache
def _install_go(environment: str, app: str) -> tuple[list[str], dict[str, str]]:
    folder, module = _fresh_copy(environment, app), ENVIRONMENTS[environment]
    for arguments in (["mod", "init", "app"], ["get", module], ["mod", "tidy"], ["build", "-trimpath"]):
        subprocess.run(["go", *arguments], cwd=folder, check=True)
    name, version = subprocess.check_output(["go", "list", "-m", module], cwd=folder, text=True).split()
    return [str(folder / "app")], {name: version}


@cache
def _install_java(environment: str, app: str) -> tuple[list[str], dict[str, str]]:
    folder = _fresh_copy(environment, app)
    subprocess.run(
        ["mvn", "--quiet", "--batch-mode", "compile", "dependency:copy-dependencies"], cwd=folder, check=True
    )
    jars = (path.stem.rpartition("-") for path in folder.glob("target/dependency/*.jar"))
    versions = {name: version for name, _, version in jars if name in ("spring-ai-model", "spring-boot")}
    classes = os.pathsep.join([f"{folder}/target/classes", f"{folder}/target/dependency/*"])
    return [shutil.which("java") or "java", "-cp", classes, "recorder.App"], versions


def _fresh_copy(environment: str, app: str) -> Path:
    shutil.rmtree(WORK / environment, ignore_errors=True)
    return Path(shutil.copytree(APPS / app, WORK / environment))


_INSTALLERS = {"vercel": _install_node, "mastra": _install_node, "genkit": _install_go, "spring_ai": _install_java}
