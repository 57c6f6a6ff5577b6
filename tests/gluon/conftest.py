import pytest

import gluonic as mx


@pytest.fixture(autouse=True)
def fresh_start():
    """Seed the random numbers and restart the prefixes' counters; afterwards, undo `set_api` and `set_np`."""
    mx.random.seed(0)
    with mx.name.NameManager():
        yield
    mx.set_api(1)
    mx.util.reset_np()
