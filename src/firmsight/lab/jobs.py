"""What the lab's long jobs share: where they run, how they report, and how they find work that was saved.

A task takes all that it needs as arguments and returns all that it made, since workers may share no disk.
"""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from firmsight.errors import FirmsightError
from firmsight.processes import process_pool

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None  # None for one on each core
    scheduler: str | None = None

    def pool(self) -> AbstractContextManager[Executor]:
        if self.scheduler:
            return _cluster(self.scheduler)
        return process_pool(self.jobs)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    """If a worker dies, the scheduler gives its tasks to another."""
    from distributed import Client, KilledWorker
    from distributed.comm import resolve_address

    try:
        resolve_address(address)  # a Client with a bad one hangs when it is deleted
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FirmsightError(f"no Dask scheduler answers at {address}. Start one with 'dask scheduler'.") from error
    with client:
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise FirmsightError("one task killed every worker that took it. Give them more memory.") from error


def fingerprint(*parts: object) -> str:
    """Tells whether work that was saved is still that which is asked for."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


Report = Callable[[str], None]  # called with a line for each step
