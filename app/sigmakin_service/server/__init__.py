"""The HTTP service.

A batch passes through `protocol` (socket to buffer), `app` (token, request id, errors), `batches` (decode),
`bridges` (which compiled process), `scheduler` (queue, merge, launch) and back. All other requests go to
FastAPI's `routes`.
"""
