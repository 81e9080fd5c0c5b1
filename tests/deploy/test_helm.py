import base64
import json
from importlib.metadata import version

import pytest
import yaml
from starlette.requests import HTTPConnection

from harnest_otel.config import load_config
from harnest_otel.console.access import Access
from harnest_otel.service.settings import ServiceRole
from tests.deploy import shipped
from tests.deploy.shipped import DASHBOARDS, DEPLOY, GROUPS, attempt, image_setting, run, serve_parameters

CHART = DEPLOY / "helm/harnest-otel"
EVERYTHING = {
    "config": {"criteria_file": "test_config.json", "assembly": {"max_backlog": 2_000_000}},
    "files": {"test_config.json": '{"criteria": {"hallucinations_v1": 0.9}}'},
    "existingSecret": "theirs",
    "secrets": {"HARNEST_OTEL_CONSOLE_TOKEN": 'a "token": $1'},
    "env": {"OPENAI_MODEL": "judge", "HARNEST_OTEL_OPEN_CONSOLE": False},
    "console": {"url": "https://evals.example.com:8443/"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True, "criterionObjectives": {"pii": 0.001}},
    "dashboards": {"enabled": True},
}
POSTGRES = {"database": {"existingSecret": "postgres"}}
MODES = {"defaults": {}, "single": EVERYTHING, "replicas": EVERYTHING | POSTGRES}
SECURED = {
    "mountedSecrets": ["tokens"],
    "tls": {"existingSecret": "server"},
    "serviceMonitor": {"enabled": True, "tlsConfig": {"serverName": "harnest-otel.evals.svc"}},
}


def render(values, *flags, release="harnest-otel"):
    text = run("helm", "template", release, CHART, "--namespace=evals", "--values=-", *flags, input=json.dumps(values))
    return [each for each in yaml.safe_load_all(text) if each]


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def pods(objects):
    return [each["spec"]["template"] for each in of_kind(objects, "Deployment", "StatefulSet")]


def selects(selector, target):
    return selector.items() <= target["metadata"]["labels"].items()


def parameters(pod):
    [container] = pod["spec"]["containers"]
    environment = {each["name"]: each.get("value", "postgresql://from/a_secret") for each in container["env"]}
    return serve_parameters(container["args"], environment)


@pytest.fixture(scope="module", params=MODES)
def objects(request):
    return render(MODES[request.param])


@pytest.fixture(scope="module")
def everything():
    return render(MODES["replicas"])


@pytest.mark.parametrize("values", MODES.values(), ids=MODES)
def test_lint(values):
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, "--values=-", input=json.dumps(values))


def test_pods_agree_with_the_code_and_the_image(objects):
    for pod in pods(objects):
        spec, [container], given = pod["spec"], pod["spec"]["containers"], parameters(pod)
        listening = {"http": given["port"]}
        if ServiceRole.RECEIVE in given["roles"]:
            listening |= {"otlp-grpc": given["grpc_port"], "otlp-http": given["http_port"]}
        assert {port["name"]: port["containerPort"] for port in container["ports"]} == listening
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert container[probe]["httpGet"]["path"] in shipped.STATUS_PATHS
        assert container["image"] == f"harnest-otel:{version('harnest-otel')}"
        assert image_setting("USER") == "{runAsUser}:{runAsGroup}".format(**spec["securityContext"])
        assert spec["terminationGracePeriodSeconds"] > shipped.LONGEST_DRAIN_SECONDS
        assert spec["enableServiceLinks"] is False
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        assert str(given["config_path"]) == f"{mounts['config']}/config.yaml"
        assert mounts.get("data") == (None if given["database"] else image_setting("WORKDIR"))


def test_each_role_runs_and_only_postgresql_has_replicas(objects):
    assert sorted(role for pod in pods(objects) for role in parameters(pod)["roles"]) == sorted(ServiceRole)
    for workload in of_kind(objects, "Deployment", "StatefulSet"):
        pod = workload["spec"]["template"]
        assert selects(workload["spec"]["selector"]["matchLabels"], pod)
        assert (workload["spec"]["replicas"] > 1) == bool(parameters(pod)["database"])


def test_the_webhook_links_to_the_console_and_not_to_a_pod(everything):
    assert {parameters(pod)["external_url"].origin for pod in pods(everything)} == {"https://evals.example.com:8443"}
    [pod] = pods(render({"env": {"HARNEST_OTEL_EXTERNAL_URL": "https://ops.example.com/evals", "OFF": False}}))
    assert parameters(pod)["external_url"].prefix == "/evals"
    assert {"name": "OFF", "value": "false"} in pod["spec"]["containers"][0]["env"]


def test_services_reach_only_pods_that_listen(objects):
    for service in of_kind(objects, "Service"):
        selected = [pod for pod in pods(objects) if selects(service["spec"]["selector"], pod)]
        assert selected
        wanted = {(port["targetPort"], port["port"]) for port in service["spec"]["ports"]}
        for pod in selected:
            assert wanted <= {(port["name"], port["containerPort"]) for port in pod["spec"]["containers"][0]["ports"]}


def test_every_pod_is_scraped_once(everything):
    [monitor] = of_kind(everything, "ServiceMonitor")
    [service] = [e for e in of_kind(everything, "Service") if selects(monitor["spec"]["selector"]["matchLabels"], e)]
    [endpoint] = monitor["spec"]["endpoints"]
    assert endpoint["path"] in shipped.STATUS_PATHS
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    assert all(selects(service["spec"]["selector"], pod) for pod in pods(everything))
    assert monitor["metadata"]["labels"]["release"] == "prometheus"


def test_the_config_and_its_files_load(everything, tmp_path):
    settings, dashboards = sorted(of_kind(everything, "ConfigMap"), key=lambda each: each["metadata"]["name"])
    for name, text in settings["data"].items():
        (tmp_path / name).write_text(text)
    config = load_config(tmp_path / "config.yaml")
    assert (config.criteria["hallucinations_v1"].threshold, config.assembly.max_backlog) == (0.9, 2_000_000)
    assert [json.loads(text) for text in dashboards["data"].values()] == list(DASHBOARDS.values())


def test_secrets_are_only_in_the_secret(everything):
    [secret] = of_kind(everything, "Secret")
    assert {name: base64.b64decode(value).decode() for name, value in secret["data"].items()} == EVERYTHING["secrets"]
    assert "$1" not in json.dumps([each for each in everything if each is not secret])
    for pod in pods(everything):
        sources = [each["secretRef"]["name"] for each in pod["spec"]["containers"][0]["envFrom"]]
        assert sources == ["theirs", secret["metadata"]["name"]]


@pytest.mark.parametrize("host", ["evals.example.com:8443", "harnest-otel.evals.svc:9464", "localhost:9464"])
def test_the_console_knows_its_names(everything, host):
    access = Access(host="0.0.0.0", allowed_hosts=tuple(parameters(pods(everything)[0])["allowed_hosts"].split(",")))
    assert access.knows_host(HTTPConnection({"type": "http", "headers": [(b"host", host.encode())]}))


def test_the_default_rules_are_the_tested_ones():
    def by_name(groups):
        return {group["name"]: sorted(group["rules"], key=lambda rule: rule["expr"]) for group in groups}

    [rule] = of_kind(render({"prometheusRule": {"enabled": True}}), "PrometheusRule")
    for alert in (each for group in rule["spec"]["groups"] for each in group["rules"] if "alert" in each):
        assert alert["labels"].pop("namespace") == "evals"
    assert by_name(rule["spec"]["groups"]) == by_name(GROUPS)


def test_rules_take_the_values(everything, tmp_path):
    [rule] = of_kind(everything, "PrometheusRule")
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rule["spec"]))
    run("promtool", "check", "rules", tmp_path / "rules.yaml")
    links, *_, own = rule["spec"]["groups"][0]["rules"]
    assert links["labels"]["console"] == "https://evals.example.com:8443"
    assert (own["expr"], own["labels"]) == ("vector(0.001)", {"metric": "pii"})


def test_kube_prometheus_stack_selects_the_monitor_and_the_rules_and_keeps_our_labels():
    objects = render({"serviceMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}})
    [rule], [monitor] = of_kind(objects, "PrometheusRule"), of_kind(objects, "ServiceMonitor")
    assert all(selects({"release": "kube-prometheus-stack"}, each) for each in (rule, monitor))
    assert monitor["spec"]["endpoints"][0]["honorLabels"] is True


def test_on_openshift_the_cluster_chooses_the_user():
    [pod] = pods(render({}, "--api-versions=security.openshift.io/v1"))
    assert pod["spec"]["securityContext"].keys() == {"runAsNonRoot", "fsGroupChangePolicy", "seccompProfile"}
    assert parameters(pod)["host"] == "::"


def test_secrets_are_mounted_as_files_and_tls_reaches_the_probes_and_the_monitor():
    objects = render(SECURED)
    [pod], [monitor] = pods(objects), of_kind(objects, "ServiceMonitor")
    [container] = pod["spec"]["containers"]
    names = {each["name"]: each["secret"]["secretName"] for each in pod["spec"]["volumes"] if "secret" in each}
    paths = {names[each["name"]]: each["mountPath"] for each in container["volumeMounts"] if each["name"] in names}
    assert paths == {"tokens": "/etc/secrets/tokens", "server": "/etc/secrets/server"}
    assert {"--tls-cert=/etc/secrets/server/tls.crt", "--tls-key=/etc/secrets/server/tls.key"} < {*container["args"]}
    assert {value["httpGet"]["scheme"] for key, value in container.items() if key.endswith("Probe")} == {"HTTPS"}
    assert monitor["spec"]["endpoints"][0]["scheme"] == "https"


def test_names_fit_and_hold_harnest_whatever_the_release():
    for each in render(MODES["replicas"], release="r" * 53):
        assert "harnest" in each["metadata"]["name"]
        assert len(each["metadata"]["name"]) <= 63


@pytest.mark.parametrize("setting", ["replicas=3", "roles.export.replicas=0", "console.url=evals.example.com"])
def test_values_that_would_do_harm_are_refused(setting):
    done = attempt("helm", "template", CHART, "--set", setting)
    assert done.returncode
    assert setting.partition("=")[0].split(".")[-1] in done.stderr
