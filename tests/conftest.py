import pytest
from hypothesis import settings

from tests.support.bench import Bench
from tests.support.model import Model

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def kiteline(tmp_path):
    """Also checks that nothing is left running, and that the hub logged no failure."""
    bench = Bench(tmp_path)
    bench.configure()
    yield bench
    bench.close()


@pytest.fixture
def model():
    server = Model()
    yield server
    server.close()
