import signal

import pytest

from svmcore._native import core


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def instruction_set(request):
    """Run the test on each build of the vector code that this CPU supports."""
    before = core.instruction_set()
    if not core.choose_instruction_set(request.param):
        pytest.skip(f"this CPU lacks {request.param}")
    yield request.param
    core.choose_instruction_set(before)


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_works():
    """A shell starts background jobs with SIGINT ignored, and Python then leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
