"""What callers send and get back. The library and the HTTP client share it, so it needs only NumPy."""
