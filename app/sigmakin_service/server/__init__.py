"""The HTTP service.

A batch passes through `transport` (socket to buffer), `app` (token, request id, errors), `batches` (decode),
`bridges` (which compiled process), `scheduler` (queue, merge, launch) and back. All other requests go to
FastAPI's `routes`. Work that would hold a device for long runs in slices, as one of the `jobs`.
"""
