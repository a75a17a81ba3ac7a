"""The bound on the server's queue."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from ooddetect.service.protocol import StatusError

BYTES_PER_PLACE = 4096  # Large structures and long texts take several places, which bounds memory too.


class Admission:
    """Counts the structures that wait or run. While there is any room, a request of any size fits,
    so that small ones can't crowd out a large one.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self.taken = 0

    @contextmanager
    def hold(self, structures: int, size_bytes: int) -> Iterator[None]:
        places = max(structures, size_bytes // BYTES_PER_PLACE)
        with self._lock:
            if self.taken >= self._capacity:
                raise StatusError(
                    grpc.StatusCode.RESOURCE_EXHAUSTED,
                    f"The queue is full ({self.taken:,} of {self._capacity:,} structures). "
                    "Retry later, or add workers or replicas.",
                )
            self.taken += places
        try:
            yield
        finally:
            with self._lock:
                self.taken -= places
