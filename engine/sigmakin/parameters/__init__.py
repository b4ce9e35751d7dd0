"""How a process depends on its parameters: what `polynomial`, `gradient` and `scan` work out on the host."""
