"""The Python client: `client` retries requests over `connection`, and `bridge` turns arrays into them."""
