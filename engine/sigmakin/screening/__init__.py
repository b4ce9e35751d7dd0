"""Trains the screens that spare `unweight` most matrix elements. `runtime.screens` applies them."""
