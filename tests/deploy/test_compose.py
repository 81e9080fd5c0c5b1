"""The image, the Compose stack and the Collector's pipelines, as files. tests/stack runs the pipelines."""

import json
import re
import tomllib
from importlib.metadata import version
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from harnest_otel.config import load_config
from harnest_otel.model import MAX_TRACE_BYTES
from harnest_otel.service.settings import ServiceRole
from tests.deploy import shipped
from tests.deploy.shipped import DEPLOY, ROOT, attempt, dockerfile, image_setting, read_yaml, run, serve_parameters

COMPOSE = DEPLOY / "compose"
SECRETS = {"HARNEST_OTEL_CONSOLE_TOKEN": "one", "GRAFANA_PASSWORD": "two", "POSTGRES_PASSWORD": "p@ss/word"}
MODES = {"single": ["compose.yaml"], "replicas": ["compose.yaml", "replicas.yaml"]}


@pytest.fixture(scope="module", params=MODES)
def services(request):
    files = [f"--file={COMPOSE / name}" for name in MODES[request.param]]
    return json.loads(run("docker-compose", *files, "config", "--format=json", env=SECRETS))["services"]


def evaluators(services):
    """What `serve` is told, by service."""
    return {
        name: serve_parameters(each["command"], {key: value for key, value in each["environment"].items() if value})
        for name, each in services.items()
        if each["image"] == f"harnest-otel:{version('harnest-otel')}"
    }


def on_host(service, path):
    [volume] = [each for each in service["volumes"] if Path(path).is_relative_to(each["target"])]
    return Path(volume["source"]) / Path(path).relative_to(volume["target"])


def merged(base, over):
    """As the Collector merges its --config files: maps by key, and the rest replaced."""
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: merged(base.get(key), value) for key, value in over.items()}


def collector_config(mode):
    return merged(read_yaml(ROOT / "collector/base.yaml"), read_yaml(ROOT / f"collector/{mode}.yaml"))


def test_the_image_agrees_with_the_code():
    given = serve_parameters(json.loads(image_setting("CMD")), {})
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert json.loads(image_setting("ENTRYPOINT")) == list(project["scripts"])
    assert given["host"] == "0.0.0.0"
    assert image_setting("EXPOSE") == "{grpc_port} {http_port} {port}".format(**given)
    port, path = re.search(r"(\d+)\); c.request\('GET', '(.*?)'", image_setting("HEALTHCHECK")).groups()
    assert (int(port), path in shipped.STATUS_PATHS) == (given["port"], True)
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", image_setting("USER"))


def test_the_image_is_built_from_locked_files_that_exist():
    copied = {
        name for word, rest in dockerfile() if word == "COPY" and "--from" not in rest for name in rest.split()[:-1]
    }
    assert copied == set(re.findall(r"!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text()))
    assert all((ROOT / name).exists() for name in copied)
    assert re.findall(r"pip install (\S+)", (DEPLOY / "Dockerfile").read_text()) == ["--no-deps"] * 2
    assert "psycopg-binary==" in (ROOT / "requirements.lock").read_text()


def test_the_stack_does_not_start_without_its_secrets():
    done = attempt("docker-compose", f"--file={COMPOSE / 'compose.yaml'}", "config", env={"GRAFANA_PASSWORD": "two"})
    assert done.returncode
    assert "choose a token for the console" in done.stderr


def test_files_exist_versions_are_pinned_and_ports_stay_on_loopback(services):
    published = [port for each in services.values() for port in each.get("ports", ())]
    assert {port["host_ip"] for port in published} == {"127.0.0.1"}
    assert len({port["published"] for port in published}) == len(published)
    for service in services.values():
        assert re.search(r":v?\d", service["image"])
        assert all(Path(each["source"]).exists() for each in service["volumes"] if each["type"] == "bind")
        for path in re.findall(r"config[.\w]*=(\S+)", " ".join(service["command"] or ())):
            assert on_host(service, path).is_file()


def test_each_role_runs_on_one_store_and_is_scraped(services):
    given = evaluators(services)
    assert {role for each in given.values() for role in each["roles"]} == set(ServiceRole)
    [database] = {each["database"] for each in given.values()}
    assert (len(given) > 1) == bool(database)
    [discovery] = read_yaml(DEPLOY / "prometheus/prometheus.yaml")["scrape_configs"][0]["dns_sd_configs"]
    for name, parameters in given.items():
        service = services[name]
        assert (discovery["names"], discovery["port"]) == (
            service["networks"]["default"]["aliases"],
            parameters["port"],
        )
        assert int(service["stop_grace_period"].removesuffix("s")) > shipped.LONGEST_DRAIN_SECONDS
        assert on_host(service, image_setting("WORKDIR")).name == "evaluator"
        if database:
            server = services[urlsplit(database).hostname]["environment"]
            assert server["POSTGRES_USER"] == urlsplit(database).username
            assert server["POSTGRES_PASSWORD"] == service["environment"]["PGPASSWORD"]


def test_traces_flow_from_the_collector_to_the_evaluator_and_tempo(services):
    collector, given = services["collector"], evaluators(services)
    receiver, port = collector["environment"]["EVALUATOR_ENDPOINT"].removeprefix("dns:///").split(":")
    assert ServiceRole.RECEIVE in given[receiver]["roles"]
    assert int(port) == given[receiver]["grpc_port"]

    config = load_config(on_host(services[receiver], given[receiver]["config_path"]))
    assert collector["command"][-1].endswith(f"/{config.forward.mode}.yaml")
    pipelines = collector_config(config.forward.mode)
    assert set(re.findall(r"\$\{env:(\w+)", json.dumps(pipelines))) == collector["environment"].keys()
    assert on_host(collector, pipelines["extensions"]["file_storage"]["directory"]).name == "collector"

    tempo = read_yaml(COMPOSE / "tempo.yaml")["distributor"]["receivers"]["otlp"]["protocols"]
    assert collector["environment"]["BACKEND_ENDPOINT"] == tempo["grpc"]["endpoint"].replace("0.0.0.0", "tempo")
    assert config.forward.endpoint == tempo["http"]["endpoint"].replace("0.0.0.0", "http://tempo")


def test_tempo_takes_or_defers_all_that_the_collector_sends(services):
    tempo, collector = read_yaml(COMPOSE / "tempo.yaml"), services["collector"]
    limits = tempo["overrides"]["defaults"]
    assert tempo["distributor"]["retry_after_on_resource_exhausted"] == "1s"
    assert int(collector["environment"]["BACKEND_MAX_BYTES"]) <= limits["ingestion"]["burst_size_bytes"]
    assert limits["global"]["max_bytes_per_trace"] >= MAX_TRACE_BYTES
    assert collector["image"].endswith(":" + read_yaml(ROOT / "collector/builder.yaml")["dist"]["version"])


def test_grafana_and_the_console_link_to_each_other(services):
    grafana = services["grafana"]
    provisioning = on_host(grafana, "/etc/grafana/provisioning")
    [provider] = read_yaml(provisioning / "dashboards/harnest.yaml")["providers"]
    assert on_host(grafana, provider["options"]["path"]) == DEPLOY / "grafana/dashboards"
    assert on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()

    prometheus, tempo = read_yaml(provisioning / "datasources/harnest.yaml")["datasources"]
    assert tempo["url"] == f"http://tempo:{read_yaml(COMPOSE / 'tempo.yaml')['server']['http_listen_port']}"
    assert prometheus["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    to_tempo, to_console = prometheus["jsonData"]["exemplarTraceIdDestinations"]
    console = f"http://localhost:{services['evaluator']['ports'][0]['published']}"
    assert to_console["url"].startswith(f"{console}/invocations/")
    assert shipped.RULES[0]["labels"]["console"] == console

    link = urlsplit(load_config(COMPOSE / "evaluator/config.yaml").console.trace_url)
    [pane] = json.loads(parse_qs(link.query)["panes"][0]).values()
    assert pane["datasource"] == to_tempo["datasourceUid"] == tempo["uid"]
    assert str(link.port) == grafana["ports"][0]["published"]


def test_prometheus_accepts_its_config():
    checked = run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yaml")
    assert f"{len(shipped.RULE_FILES)} rule files found" in checked


@pytest.mark.parametrize(("mode", "traces_go_to"), [("beside", ["backend", "evaluator"]), ("inline", ["evaluator"])])
def test_collector_pipelines_are_whole_and_queue_on_disk(mode, traces_go_to):
    config = collector_config(mode)
    pipelines = config["service"]["pipelines"]
    assert pipelines["traces"]["exporters"] == [f"otlp_grpc/{name}" for name in traces_go_to]
    assert pipelines["logs"]["exporters"] == ["otlp_grpc/evaluator"]
    for kind in ("receivers", "processors", "exporters"):
        assert {name for pipeline in pipelines.values() for name in pipeline[kind]} == config[kind].keys()
    for exporter in config["exporters"].values():
        assert [exporter["sending_queue"]["storage"]] == config["service"]["extensions"] == list(config["extensions"])


def test_the_webhook_links_to_the_published_console(services):
    assert {each["external_url"].origin for each in evaluators(services).values()} == {"http://localhost:9464"}
