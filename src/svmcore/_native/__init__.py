"""The compiled core, with its threads and instruction set chosen for this process."""

import os
from typing import Any

import joblib
import threadpoolctl

from svmcore._native import _svmcore as core

__all__ = ["core"]


class _PoolController(threadpoolctl.LibController):
    """Lets ``threadpoolctl.threadpool_limits`` govern the pool."""

    user_api = internal_api = "svmcore"
    filename_prefixes = ("_svmcore",)
    check_symbols = ("svm_get_threads", "svm_set_threads")

    def get_num_threads(self) -> int:
        return core.get_threads()

    def set_num_threads(self, num_threads: int) -> None:
        core.set_threads(num_threads)

    def get_version(self) -> Any:
        return None


def _default_threads() -> int:
    """Return OMP_NUM_THREADS, or the cores that affinity and container quota allow."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() and int(outermost) else joblib.cpu_count()


def _force_instruction_set() -> None:
    forced = os.environ.get("SVMCORE_ISA", "").strip().lower()
    if forced and not core.choose_instruction_set(forced):
        raise ImportError(
            f"SVMCORE_ISA={forced!r} is not one of 'baseline', 'avx2' and 'avx512' that this CPU "
            f"runs. Its best is {core.instruction_set()!r}; unset the variable to use that."
        )


_force_instruction_set()
core.set_threads(_default_threads())
threadpoolctl.register(_PoolController)
