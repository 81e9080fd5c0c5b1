"""The addresses of the judge and the trace backend."""

from urllib.parse import urlsplit

from pydantic import HttpUrl


def is_web_address(text: str) -> bool:
    try:
        HttpUrl(text)
        # pydantic mends what HTTP clients do not, such as a missing slash.
        url = urlsplit(text)
        return bool(url.hostname) and url.port != 0 and " " not in url.netloc
    except ValueError:
        return False
