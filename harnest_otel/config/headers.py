"""Headers from the environment, in the form of OTEL_EXPORTER_OTLP_HEADERS."""

import os
import re
from urllib.parse import unquote

from harnest_otel.model import ConfigError

_NAME = re.compile(r"[\w.-]+", re.ASCII)
_VALUE = re.compile(r"[ -~]*")


def headers_from(variable: str) -> dict[str, str]:
    return parse_headers(os.environ.get(variable, ""), variable)


def parse_headers(text: str, variable: str) -> dict[str, str]:
    """`name=value,name=value`, percent-encoded. OpenTelemetry's own parser would log a malformed secret."""
    headers = {}
    for position, entry in enumerate(text.split(","), 1):
        name, equals, value = (unquote(part).strip() for part in entry.partition("="))
        if equals and _NAME.fullmatch(name) and _VALUE.fullmatch(value):
            headers[name] = value
        elif entry.strip():
            raise ConfigError(f"{variable}: entry {position} is not name=value in ASCII. Separate entries with commas.")
    return headers
