"""What `check` says of the destinations, and its test message to each."""

import os
import time
from collections.abc import Iterator
from contextlib import closing

import click

from harnest_otel.config import Config
from harnest_otel.export.sinks import sinks_of
from harnest_otel.export.webhook import URL_VARIABLE
from harnest_otel.model import ConfigError


def sink_warnings(config: Config) -> Iterator[str]:
    for sink in sinks_of(config).values():
        try:
            sink.connect().close()
        except ConfigError as error:
            yield f"`serve` would not start here. {error}"
    if os.environ.get(URL_VARIABLE) and not config.sinks.webhook:
        yield f"{URL_VARIABLE} is set, but nothing is posted there until the config has `sinks: {{webhook: {{}}}}`."


def send_trials(config: Config) -> None:
    """Tries every destination, and then raises ConfigError if any did not take its message."""
    if not (sinks := sinks_of(config)):
        raise ConfigError("--sinks: the config names no destination under `sinks` or `forward`")
    faults = []
    for name, sink in sinks.items():
        try:
            with closing(sink.connect()) as client:
                delivery = client.send([sink.trial(time.time())])
        except ConfigError as error:
            faults.append(str(error))
            continue
        if delivery.status == "delivered" and not delivery.rejected_items:
            click.echo(f"The destination {name} took a test message.")
        else:
            faults.append(f"the destination {name} did not take a test message: {delivery.detail}")
    if faults:
        raise ConfigError("\n".join(faults))
