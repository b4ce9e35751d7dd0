"""Talks to a service as a program would that has only pyarrow and sockets."""

import http.client
import json
import socket
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
from prometheus_client.parser import text_string_to_metric_families


def fixed_lists(array):
    lists = pa.array(np.ravel(array))
    for size in reversed(array.shape[1:]):
        lists = pa.FixedSizeListArray.from_arrays(lists, size)
    return lists


def arrow(table, writer=pa.ipc.new_stream, chunk=None, **options):
    sink = pa.BufferOutputStream()
    with writer(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as out:
        out.write_table(table, max_chunksize=chunk)
    return sink.getvalue().to_pybytes()


def batch(momenta, metadata=None, **columns):
    return arrow(pa.table({"momenta": fixed_lists(momenta), **columns}, metadata=metadata))


class Answer:
    def __init__(self, reply):
        self.status, self.headers, self.body = reply.status, reply.headers, reply.read()

    def json(self):
        return json.loads(self.body)

    def table(self):
        assert self.status == 200, self.body
        return pa.ipc.open_stream(self.body).read_all()


def call(url, path, body=None, headers=None, method=None):
    headers = dict(headers or {})
    if isinstance(body, dict):
        body, headers["Content-Type"] = json.dumps(body), "application/json"
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)) as connection:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        return Answer(connection.getresponse())


def connect(url):
    return socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=60)


def head(path, size, extra=""):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n{extra}\r\n".encode()


def answer(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return Answer(reply)


def metric(url, name, **labels):
    families = text_string_to_metric_families(call(url, "/metrics").body.decode())
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
