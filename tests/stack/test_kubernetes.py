"""What the chart renders, given to a real API server that enforces the restricted Pod Security Standard."""

import ssl
from contextlib import suppress

import httpx
import pytest
import trustme

from tests.deploy.test_helm import MODES, SECURED, pods, render
from tests.support.programs import eventually, free_port, require, running

STRICT = {"dryRun": "All", "fieldValidation": "Strict"}
PODS = "/api/v1/namespaces/evals/pods"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder, authority, port = tmp_path_factory.mktemp("kubernetes"), trustme.CA(), free_port()
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    pem = folder / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    (folder / "tokens").write_text("sesame,admin,1,system:masters\n")
    etcd = [
        require("etcd"),
        f"--data-dir={folder / 'etcd'}",
        f"--initial-cluster=default={peers}",
        *(f"--{name}-client-urls={clients}" for name in ("listen", "advertise")),
        *(f"--{name}-peer-urls={peers}" for name in ("listen", "initial-advertise")),
    ]
    server = [
        require("kube-apiserver"),
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=::1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=fd00:10:96::/112",
        "--service-account-issuer=https://127.0.0.1",
        *(f"--{name}-file={pem}" for name in ("tls-cert", "tls-private-key", "service-account-key")),
        f"--service-account-signing-key-file={pem}",
        f"--token-auth-file={folder / 'tokens'}",
        "--disable-admission-plugins=ServiceAccount",
    ]
    client = httpx.Client(
        base_url=f"https://127.0.0.1:{port}",
        headers={"authorization": "Bearer sesame"},
        verify=ssl.create_default_context(cadata=authority.cert_pem.bytes().decode()),
        timeout=60,
    )

    def ready():
        assert process.poll() is None, (folder / "server.log").read_text()
        with suppress(httpx.TransportError):
            return client.get("/readyz").is_success

    with running(etcd, folder / "etcd.log"), running(server, folder / "server.log") as process, client:
        eventually(ready, 180, "the API server")
        namespace = {"name": "evals", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        client.post("/api/v1/namespaces", json={"metadata": namespace}).raise_for_status()
        yield client


def as_pod(template):
    """With the volume that a StatefulSet's controller would add."""
    volumes = [*template["spec"]["volumes"], {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    return {"metadata": template["metadata"] | {"name": "pod"}, "spec": template["spec"] | {"volumes": volumes}}


@pytest.mark.parametrize("flags", [[], ["--api-versions=security.openshift.io/v1"]], ids=["kubernetes", "openshift"])
@pytest.mark.parametrize("values", [*MODES.values(), SECURED], ids=[*MODES, "secured"])
def test_every_object_and_every_pod_is_admitted(api, values, flags):
    objects = render(values, *flags)
    requests = [(PODS, as_pod(template)) for template in pods(objects)]
    for each in objects:
        version = each["apiVersion"]
        # The operator's kinds would need its definitions.
        if not version.startswith("monitoring.coreos.com"):
            group = f"/apis/{version}" if "/" in version else "/api/v1"
            requests.append((f"{group}/namespaces/evals/{each['kind'].lower()}s", each))
    for path, body in requests:
        reply = api.post(path, params=STRICT, json=body)
        assert (reply.status_code, reply.headers.get("warning")) == (201, None), reply.text


@pytest.mark.parametrize("change", [{"hostNetwork": True}, {"hostNetwrok": False}])
def test_that_server_refuses_a_privileged_or_misspelt_pod(api, change):
    pod = as_pod(pods(render({}))[0])
    pod["spec"] |= change
    assert next(iter(change)) in api.post(PODS, params=STRICT, json=pod).json()["message"]
