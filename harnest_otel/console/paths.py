"""The console's fixed paths, and the address that it has behind a proxy."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, urlsplit

API = "/api/v1"
ASSETS = "/assets"
SIGN_IN = "/sign-in"
SIGN_OUT = "/sign-out"
POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
"""The content security policy: what a page may load, and where its forms may lead."""

# Browsers read `//x` and `/\x` as another host, even with a tab or a line break between.
OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_ADDRESS = re.compile(r"https?://[^/]+(/[^?]*)(\?.*)?")
_PLAIN_PATH = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)
# Templates escape every quotation mark that they print, so this matches only their own attributes.
_OWN_LINK = re.compile(r'(\s(?:href|src|action|formaction)=")(?=/(?!/))')


@dataclass(slots=True, frozen=True)
class ExternalUrl:
    """Where browsers reach the console. Routes and templates use plain paths, and this adds and removes the prefix."""

    origin: str = ""
    prefix: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Takes a URL or only its path. Raises ValueError."""
        # The import waits until here, so that `--help` does not load the config's schema.
        from harnest_otel.config.addresses import is_web_address

        url = urlsplit(text.strip())
        prefix = url.path.rstrip("/")
        if (url.netloc and not is_web_address(url.geturl())) or "@" in url.netloc or not _PLAIN_PATH.fullmatch(prefix):
            raise ValueError("expected an address such as https://ops.example.com/evals, or only its path")
        return cls(f"{url.scheme}://{url.netloc}".lower() if url.netloc else "", prefix)

    def route(self, path: str) -> str:
        """The path that routes see. A proxy may pass the prefix on or take it off."""
        return (path.removeprefix(self.prefix) or "/") if f"{path}/".startswith(f"{self.prefix}/") else path

    def page_of_form(self, action: str, referer: str) -> str:
        """The page from which a form was sent. Forms post to a path just below their page's."""
        referring = _ADDRESS.fullmatch(referer)
        page = self.route(referring[1]) + (referring[2] or "") if referring else quote(action.rpartition("/")[0])
        return page if OWN_PATH.fullmatch(page) else "/"

    def link(self, address: str) -> str:
        return self.prefix + address if address.startswith("/") else address

    def with_links(self, html: str) -> str:
        return _OWN_LINK.sub(rf"\g<1>{self.prefix}", html) if self.prefix else html
