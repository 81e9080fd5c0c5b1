"""Renders the templates, which escape everything that they print."""

import time
from functools import partial
from http import HTTPStatus
from pathlib import Path
from zlib import crc32

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from harnest_otel.console import charts, formats, highlights, links
from harnest_otel.console.paths import ASSETS
from harnest_otel.console.site import Site
from harnest_otel.console.views.basics import NO_ENVIRONMENT
from harnest_otel.console.views.cures import CURES
from harnest_otel.console.views.windows import Period
from harnest_otel.model import Outcome, Reason

_FILTERS = (
    "number compact percent seconds dollars score counted roughly ago stamp clock for_input words with_code as_text"
)


def _asset(name: str) -> str:
    """The address changes with the file, so that browsers may keep it."""
    return f"{ASSETS}/{name}?{crc32((Path(__file__).with_name('assets') / name).read_bytes()):x}"


_templates = Environment(
    loader=PackageLoader("harnest_otel.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update({name: getattr(formats, name) for name in _FILTERS.split()})
_templates.globals.update(
    charts=charts,
    highlights=highlights,
    links=links,
    address=links.address,
    cures=CURES,
    no_environment=NO_ENVIRONMENT,
    periods=list(Period),
    outcomes=list(Outcome),
    reasons=[each for each in Reason if each is not Reason.NOT_SAMPLED],
    style_sheet=_asset("console.css"),
    icon=_asset("icon.svg"),
    queue_script=_asset("queue.js"),
)


def render(request: Request, template: str, /, *, status: int = 200, **values: object) -> HTMLResponse:
    site: Site = request.app.state.site
    text = _templates.get_template(f"{template}.html").render(
        values,
        status=HTTPStatus(status),
        now=time.time() + site.database.clock_offset,
        changed=partial(links.changed, request),
        admitted=request.scope.get("admitted", False),
        has_token=bool(site.access.tokens()),
    )
    return HTMLResponse(site.access.external_url.with_links(text), status)
