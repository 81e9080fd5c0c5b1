"""One `serve` process on IPv6, whose tokens and certificates are changed while it runs, and which is then stopped."""

import os
import shutil
import socket
import sqlite3
import ssl
from contextlib import closing

import grpc
import httpx
import pytest
import trustme
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from harnest_otel.config import secrets
from harnest_otel.model import ConfigError
from harnest_otel.service.listeners import usable_host
from tests.support.export_requests import agent_turn
from tests.support.programs import eventually
from tests.support.service import Service

HOST = "::1" if socket.has_dualstack_ipv6() else "127.0.0.1"


class Authority:
    """It signs both the server's certificate and a client's."""

    def __init__(self):
        self._ca = trustme.CA()
        self._client, server = self._ca.issue_cert("agent.example"), self._ca.issue_cert(HOST)
        self.files = {"cert": server.cert_chain_pems[0], "key": server.private_key_pem, "client-ca": self._ca.cert_pem}
        self.context = ssl.create_default_context(cadata=self._ca.cert_pem.bytes().decode())
        self._client.configure_cert(self.context)

    def answers(self, service, token):
        """Whether gRPC, HTTP and the console each let a new connection in."""
        identity = self._client.private_key_pem.bytes(), self._client.cert_chain_pems[0].bytes()
        credentials = grpc.ssl_channel_credentials(self._ca.cert_pem.bytes(), *identity)
        headers = {"authorization": f"Bearer {token}", "content-type": "application/x-protobuf"}
        address = httpx.URL(service.url).copy_with(port=service.grpc_port).netloc.decode()
        with grpc.secure_channel(address, credentials, [("grpc.use_local_subchannel_pool", 1)]) as channel:
            call = TraceServiceStub(channel).Export.future(agent_turn(1), 30, [("authorization", f"Bearer {token}")])
            found = [call.code() is grpc.StatusCode.OK]
        for method, url in (("POST", f"{service.otlp_url}/v1/traces"), ("GET", f"{service.url}/api/v1/agents")):
            try:
                found.append(httpx.request(method, url, headers=headers, verify=self.context, timeout=30).is_success)
            except httpx.TransportError:
                found.append(False)
        return found


def test_tokens_and_certificates_change_with_no_gap_and_a_clean_stop_leaves_one_file(tmp_path):
    old, new, tokens = Authority(), Authority(), tmp_path / "tokens"
    everywhere, nowhere = [True] * 3, [False] * 3
    tokens.write_text("first\n")
    flags = []
    for name, blob in old.files.items():
        blob.write_to_path(tmp_path / name)
        flags += [f"--tls-{name}", tmp_path / name]
    env = {f"HARNEST_OTEL_{name}_TOKEN_FILE": str(tokens) for name in ("OTLP", "CONSOLE")}
    client = httpx.Client(verify=old.context, timeout=30)
    with Service(tmp_path, {"screens": False}, flags=flags, env=env, client=client, host=HOST) as service:
        assert (old.answers(service, "first"), old.answers(service, "second")) == (everywhere, nowhere)
        service.wait_for("harnest_invocations_total", 1)

        tokens.write_text("first\nsecond\n")
        eventually(lambda: old.answers(service, "second") == everywhere)
        assert old.answers(service, "first") == everywhere
        tokens.write_text("second\n")
        eventually(lambda: old.answers(service, "first") == nowhere)

        new.files["cert"].write_to_path(tmp_path / "cert")
        assert old.answers(service, "second") == everywhere
        for name, blob in new.files.items():
            blob.write_to_path(tmp_path / name)
        assert (new.answers(service, "second"), old.answers(service, "second")) == (everywhere, nowhere)
        assert client.get(f"{service.url}/readyz").is_success

        # A connection that stays open keeps SQLite from tidying up by itself.
        with closing(sqlite3.connect(tmp_path / "data/harnest.db")) as bystander:
            bystander.execute("SELECT count(*) FROM invocations").fetchall()
            assert service.stop() == 0
            shutil.copy(tmp_path / "data/harnest.db", tmp_path / "copy.db")
    with closing(sqlite3.connect(tmp_path / "copy.db")) as copy:
        assert copy.execute("SELECT count(*) FROM invocations").fetchone() == (1,)


def test_a_token_file_is_read_as_editors_save_it_and_its_loss_opens_nothing(tmp_path, monkeypatch):
    file = tmp_path / "tokens"
    monkeypatch.setattr(secrets, "REREAD_SECONDS", 0)
    monkeypatch.setenv("TOKEN_FILE", os.fspath(file))
    with pytest.raises(ConfigError, match="TOKEN_FILE: cannot read"):
        secrets.Secret("TOKEN")
    file.write_bytes(b"\xef\xbb\xbfone \r\n\r\ntwo\r\n")
    secret = secrets.Secret("TOKEN")
    for damage in (lambda: None, lambda: file.write_text("\n"), lambda: file.write_text("x", "utf-16"), file.unlink):
        damage()
        assert secret.lines() == ["one", "two"]
    monkeypatch.setenv("TOKEN", "three")
    with pytest.raises(ConfigError, match="either TOKEN or TOKEN_FILE"):
        secrets.Secret("TOKEN")


@pytest.mark.parametrize(("ipv6", "host"), [(True, "::"), (False, "0.0.0.0")])
def test_every_address_means_ipv4_where_there_is_no_ipv6(monkeypatch, ipv6, host):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: ipv6)
    assert (usable_host("::"), usable_host("::1")) == (host, "::1")
