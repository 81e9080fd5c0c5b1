import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from harnest_otel.model.garbage import collect_rarely

# Set before any library is imported, and inherited by every process that a test starts.
os.environ.update(NO_GCE_CHECK="true", DO_NOT_TRACK="1", LANGSMITH_TRACING="false", NO_COLOR="1", COLUMNS="160")
# The fault tests start processes while gRPC exporters send, and its fork handlers can hang.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
for name in list(os.environ):
    if name.startswith(("OPENAI_", "GOOGLE_", "GEMINI_", "ANTHROPIC_", "OTEL_", "HARNEST_OTEL_")):
        del os.environ[name]

# These run only when they are named, as `make test-stack` does.
collect_ignore = ["stack"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
collect_rarely()


def pytest_collection_finish():
    """The modules and tests are loaded for good, and each search for cycles among them would take a second."""
    gc.freeze()


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on every test's name, and bytes may differ between them: gzip's hold the time."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Postgres

    with Postgres("-c fsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store/harnest.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database(database_url):
    from harnest_otel.store.opening import open_database

    opened = open_database(database_url)
    yield opened
    opened.close()


@pytest.fixture
def make_rig(database, tmp_path):
    from tests.support.rig import Rig

    return lambda **config: Rig(database, tmp_path, config)
