"""From helicity currents to a graph of tasks, and from that to straight-line code or stages."""
