import asyncio

import numpy as np
import pyarrow as pa
import pytest

from sigmakin_service.errors import OverloadedError
from sigmakin_service.server.bodies import Admission, BufferPool, Ticket


def counting_pool(max_idle_bytes):
    sizes = []
    return BufferPool(lambda size: sizes.append(size) or np.empty(size, np.uint8), max_idle_bytes), sizes


@pytest.mark.parametrize("view", [lambda body: np.ndarray(8, np.uint8, body, 16)[2:], pa.py_buffer])
def test_a_buffer_is_reused_only_when_nothing_views_it(view):
    pool, sizes = counting_pool(1 << 20)
    survivor = view(asyncio.run(pool.borrow(100_000)))
    assert pool.idle_bytes == 0
    del survivor
    assert len(asyncio.run(pool.borrow(99_000))) == 99_000
    assert len(sizes) == 1
    assert 100_000 <= sizes[0] <= 125_000


def test_idle_buffers_are_bounded():
    pool, _ = counting_pool(300_000)
    for size in range(10_000, 400_000, 30_000):
        asyncio.run(pool.borrow(size))
        assert pool.idle_bytes <= 300_000


def test_admission_counts_requests_and_bytes():
    admission = Admission(max_requests=2, max_bytes=100)
    with Ticket(admission) as first, Ticket(admission) as second:
        first.reserve(60)
        with pytest.raises(OverloadedError, match="60 bytes"):
            second.reserve(41)
        with pytest.raises(OverloadedError, match="2 requests"), Ticket(admission):
            pass
    assert (admission.requests, admission.bytes) == (0, 0)
