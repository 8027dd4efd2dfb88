"""Exact kernel SVMs for data on a Dask cluster.

`shards` lays the rows out over the workers, `summaries` learns what a fit must know of all of
them, `cluster` carries the requests of `svmcore.solvers.decomposition`, and `estimators` joins
these to the in-process estimators.
"""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ImportError('svmcore.dask needs Dask. Install it with: pip install "svmcore[dask]"')

from svmcore.dask.estimators import SVC, SVR

__all__ = ["SVC", "SVR"]
