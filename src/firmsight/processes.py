"""A pool of worker processes."""

import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

_MOST_ON_WINDOWS = 61  # ProcessPoolExecutor refuses more


@contextmanager
def process_pool(jobs: int | None) -> Iterator[Executor]:
    """Work that has not started is dropped on the way out, so that an error or an interrupt ends the command."""
    if jobs and sys.platform == "win32":
        jobs = min(jobs, _MOST_ON_WINDOWS)
    with ProcessPoolExecutor(jobs, mp_context=multiprocessing.get_context("spawn")) as pool:
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
