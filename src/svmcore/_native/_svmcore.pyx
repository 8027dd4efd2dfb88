# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
"""Bindings to the C core: arrays in, arrays out, statuses to exceptions.

The core trusts its arguments, so every size and index is checked here. The parts share one
extension module because they share one thread pool.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uintptr_t

import numpy as np

include "runtime.pxi"
include "arrays.pxi"
include "kernel.pxi"
include "graph.pxi"
include "smo.pxi"
include "linear.pxi"
include "active_set.pxi"
include "pairs.pxi"
include "neighbors.pxi"
