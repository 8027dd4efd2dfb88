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
