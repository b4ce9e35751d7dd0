"""The real-number IR, with its tracer and printer, and the schedule and memory of a staged kernel."""
