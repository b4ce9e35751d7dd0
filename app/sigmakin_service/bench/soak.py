"""Good, bad and abandoned requests for a long time, every answer checked."""

import http.client
import json
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
from prometheus_client.parser import text_string_to_metric_families

from sigmakin_service.bench.events import ENERGY
from sigmakin_service.client.client import Client
from sigmakin_service.codec.replies import decode_columns
from sigmakin_service.codec.writer import write_stream
from sigmakin_service.local import LocalService

WORKERS = 4
EVENTS = 16_384
SIZES = (1, 255, 1000, 1000, 4097, EVENTS)
MAX_GROWTH = 1.1  # of resident memory, from the second quarter of the run to the last
_MEMORY_SAMPLES = 40


def soak(
    process: str, backend: str, serve_flags: Sequence[str], seconds: float, rate: float
) -> dict[str, Any]:
    """`rate` is in requests per second. The service is a new one on loopback."""
    flags = ("--backend", backend, "--max-bridges", "4", "--log-level", "error", *serve_flags)
    with (
        LocalService(*flags) as service,
        Client(service.url) as client,
        ThreadPoolExecutor(WORKERS) as threads,
    ):
        traffic = _Traffic(client, process)
        stop = time.monotonic() + seconds
        workers = [threads.submit(traffic.send_until, stop, rate, seed) for seed in range(WORKERS)]
        memory = []
        for _ in range(_MEMORY_SAMPLES):
            time.sleep(seconds / _MEMORY_SAMPLES)
            memory.append(_metric(client, "process_resident_memory_bytes")[0].value)
        sent = sum((worker.result() for worker in workers), Counter[str]())
        time.sleep(0.5)  # for the last abandoned requests to be noticed
        statuses: Counter[str] = Counter()
        for sample in _metric(client, "sigmakin_requests"):
            statuses[sample.labels["status"]] += int(sample.value)
        held = int(_metric(client, "sigmakin_queue_requests")[0].value)
        faults = traffic.faults + service.log().splitlines()
    quarters = [float(np.median(quarter)) for quarter in np.array_split(memory, 4)]
    faults += [f"{count} replies of status {status}" for status, count in statuses.items() if status >= "500"]
    faults += [f"{held} requests are still held"] * bool(held)
    faults += ["the memory grew"] * (quarters[3] > MAX_GROWTH * quarters[1])
    return {
        "sent": sent,
        "statuses": statuses,
        "resident_bytes": memory,
        "resident_bytes_by_quarter": quarters,
        "faults": faults,
    }


def _metric(client: Client, name: str) -> list[Any]:
    families = text_string_to_metric_families(client.request("GET", "/metrics").body.decode())
    return next(family.samples for family in families if family.name == name)


class _Traffic:
    """Every request is a stretch of one batch, whose answers were taken while the service was idle."""

    def __init__(self, client: Client, process: str) -> None:
        self._client = client
        self._bridge = client.bridge(process)
        self._momenta, self._weight = self._bridge.flat_momenta(EVENTS, ENERGY)
        self._me = self._bridge.sequence(self._momenta).me
        self._bound = float(np.quantile(self._weight * self._me, 0.99))
        self._sample = self._bridge.unweight(
            self._momenta, weight=self._weight, max_weight=self._bound, seed=1
        )
        self.faults: list[str] = []

    def send_until(self, stop: float, rate: float, seed: int) -> Counter[str]:
        rng, sent = random.Random(seed), Counter[str]()
        shares: dict[Callable[[slice, random.Random], bool], int] = {
            self._unweight: 40,
            self._sequence: 15,
            self._compressed: 10,
            self._off_shell: 10,
            self._cut_short: 8,
            self._abandoned: 14,
            self._other_bridge: 2,
            self._deleted: 1,
        }
        while time.monotonic() < stop:
            (send,) = rng.choices(list(shares), list(shares.values()))
            size = rng.choice(SIZES)
            start = rng.randrange(EVENTS - size + 1)
            name = send.__name__.lstrip("_")
            sent[name] += 1
            try:
                if not send(slice(start, start + size), rng):
                    self.faults.append(f"{name}: a wrong answer for {size} rows from {start}")
            except Exception as error:
                self.faults.append(f"{name}: {error!r}")
            time.sleep(rng.expovariate(rate / WORKERS))
        return sent

    def _unweight(self, rows: slice, _: random.Random) -> bool:
        sample = self._bridge.unweight(
            self._momenta[rows],
            weight=self._weight[rows],
            max_weight=self._bound,
            seed=1,
            first_event=rows.start,
        )
        kept = (rows.start <= self._sample.index) & (self._sample.index < rows.stop)
        return np.array_equal(sample.index + rows.start, self._sample.index[kept]) and all(
            np.array_equal(getattr(sample, name), getattr(self._sample, name)[kept])
            for name in ("momenta", "weight", "helicity_index", "color_index")
        )

    def _sequence(self, rows: slice, _: random.Random) -> bool:
        return np.array_equal(self._bridge.sequence(self._momenta[rows]).me, self._me[rows])

    def _compressed(self, rows: slice, _: random.Random) -> bool:
        table = pa.ipc.open_stream(_body(self._momenta[rows])).read_all()
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(table, max_chunksize=3000)
        status, reply = self._post(sink.getvalue().to_pybytes())
        return status == 200 and np.array_equal(decode_columns(bytearray(reply))[0]["me"], self._me[rows])

    def _off_shell(self, rows: slice, rng: random.Random) -> bool:
        momenta = self._momenta[rows].copy()
        row = rng.randrange(len(momenta))
        momenta[row, -1, 0] *= 1.5
        status, reply = self._post(_body(momenta))
        return status == 422 and str(row) in json.loads(reply)["detail"]

    def _cut_short(self, rows: slice, rng: random.Random) -> bool:
        body = _body(self._momenta[rows])
        return self._post(body[: rng.randrange(len(body))])[0] == 400

    def _abandoned(self, rows: slice, rng: random.Random) -> bool:
        """Leaves in the middle of the upload, or right after it."""
        body = _body(self._momenta[rows])
        with closing(self._connect()) as connection:
            part = rng.choice([body, body[: rng.randrange(len(body))]])
            connection.request("POST", self._path, part, {"Content-Length": str(len(body))})
        return True

    def _other_bridge(self, rows: slice, rng: random.Random) -> bool:
        """New parameter points push the others out. α_s scales every row alike."""
        bridge = self._client.bridge(self._bridge.process, parameters={"aS": rng.uniform(0.1, 0.2)})
        ratios = bridge.sequence(self._momenta[rows]).me / self._me[rows]
        return np.allclose(ratios, ratios[0], rtol=1e-8, atol=0)

    def _deleted(self, rows: slice, rng: random.Random) -> bool:
        self._client.request("DELETE", f"/v1/bridges/{self._bridge.id}")
        return self._sequence(rows, rng)

    @property
    def _path(self) -> str:
        return f"/v1/bridges/{self._bridge.id}/sequence"

    def _connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self._client.url.removeprefix("http://"), timeout=60)

    def _post(self, body: bytes) -> tuple[int, bytes]:
        with closing(self._connect()) as connection:
            connection.request("POST", self._path, body)
            reply = connection.getresponse()
            return reply.status, reply.read()


def _body(momenta: np.ndarray) -> bytes:
    return b"".join(write_stream({"momenta": momenta}))
