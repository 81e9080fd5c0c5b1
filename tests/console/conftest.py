import time

import pytest
from starlette.testclient import TestClient

from harnest_otel.console.access import Access
from harnest_otel.console.middleware import ConsoleMiddleware
from harnest_otel.console.site import Site
from harnest_otel.pipeline.alarms import detect
from harnest_otel.pipeline.totals import merge
from harnest_otel.store.opening import open_database
from tests.console import shop
from tests.support.rig import Rig

SCREENED = {"screens": False, "criteria": {"groundedness": 0.8}}


class Console(TestClient):
    """The console of a rig, asked in process."""

    def __init__(self, rig, url="http://localhost", token=None, **access):
        access["tokens"] = lambda: [token] if token else []
        super().__init__(ConsoleMiddleware(Site(rig.database, lambda: rig.config, Access(**access))), url)
        self.rig = rig

    @property
    def now(self):
        return time.time() + self.rig.database.clock_offset

    def take(self, request):
        rig = self.rig
        rig.receive(request)
        rig.wait(11)
        self.settle()

    def settle(self):
        rig = self.rig
        while detect.advance(rig.database, rig.config).more or merge.fold(rig.database, rig.config.labels):
            pass

    def release(self, *traffic, **options):
        self.take(shop.release(*traffic, start=self.now - 10, end=self.now, **options))

    def turn(self, *said, **options):
        """Returns the address of its page."""
        spans = shop.turn(*said, end=self.now, **options)
        self.take(shop.request(spans))
        return f"/invocations/{spans[0].trace_id.hex()}/{spans[0].span_id.hex()}"

    def api(self, path, **query):
        return self.get(f"/api/v1{path}", params=query).raise_for_status().json()

    def page(self, path, **query):
        return self.get(path, params=query).raise_for_status().text


@pytest.fixture
def make_console(make_rig):
    """On each kind of store."""
    return lambda **config: Console(make_rig(**(SCREENED | config)))


@pytest.fixture
def sqlite_console(tmp_path):
    """For what does not depend on the kind of store."""
    database = open_database(f"sqlite:///{tmp_path}/harnest.db")
    yield lambda config=SCREENED, **options: Console(Rig(database, tmp_path, config), **options)
    database.close()
