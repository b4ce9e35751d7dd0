"""HTTP/1.1 for `sigmakin serve`, in place of uvicorn's own protocols.

Those copy a body three times on its way to the app, which would limit the rate of a light process. This one
offers an ASGI extension, READ_INTO, with which the operating system writes a body straight into the app's
buffer. It also cancels a request whose client has gone, and closes idle connections to make room for others.

`listener` accepts connections, and a `protocol` serves each. It reads from an `inbox`, writes to an `outbox`,
and makes an `exchange` of each request.
"""
