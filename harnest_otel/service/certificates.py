"""The listeners' TLS files, which are read again for each new connection so that they can be renewed."""

import logging
import ssl
from dataclasses import dataclass, field

import grpc

from harnest_otel.model import UserError
from harnest_otel.service.settings import Tls

logger = logging.getLogger(__name__)


@dataclass(slots=True, frozen=True)
class _PemFiles:
    key: bytes = field(repr=False)
    cert: bytes
    client_ca: bytes | None


class Certificates:
    def __init__(self, tls: Tls) -> None:
        """Raises UserError."""
        self._tls = tls
        self._loaded = self._load()

    def http_context(self) -> ssl.SSLContext:
        def use_current(connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: ssl.SSLContext) -> None:
            connection.context = self._current()[1]

        context = self._loaded[1]
        context.sni_callback = use_current
        return context

    def grpc_credentials(self) -> grpc.ServerCredentials:
        def current() -> grpc.ServerCertificateConfiguration:
            return _for_grpc(self._current()[0])

        return grpc.dynamic_ssl_server_credentials(current(), current, self._tls.client_ca is not None)

    def _current(self) -> tuple[_PemFiles, ssl.SSLContext]:
        """Files that do not fit together, as when only one has been replaced so far, leave the old ones in use."""
        try:
            if self._read() != self._loaded[0]:
                self._loaded = self._load()
                logger.info("The new TLS files are in use.")
        except UserError as error:
            logger.warning("The old TLS files stay in use: %s", error)
        return self._loaded

    def _read(self) -> _PemFiles:
        tls = self._tls
        try:
            client_ca = tls.client_ca.read_bytes() if tls.client_ca else None
            return _PemFiles(tls.key.read_bytes(), tls.cert.read_bytes(), client_ca)
        except OSError as error:
            raise UserError(f"cannot read {error.filename}: {error.strerror}") from error

    def _load(self) -> tuple[_PemFiles, ssl.SSLContext]:
        tls, files = self._tls, self._read()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(tls.cert, tls.key, password="")
            if tls.client_ca:
                context.load_verify_locations(tls.client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            raise UserError(
                f"the TLS files must be PEM, with an unencrypted key that fits the certificate: {error}"
            ) from error
        return files, context


def _for_grpc(files: _PemFiles) -> grpc.ServerCertificateConfiguration:
    return grpc.ssl_server_certificate_configuration([(files.key, files.cert)], files.client_ca)
