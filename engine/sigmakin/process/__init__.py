"""From a process string to its subprocesses, their off-shell currents and their Feynman rules."""
