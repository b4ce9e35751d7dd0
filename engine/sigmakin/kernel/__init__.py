"""The real-number IR, and the lowering of currents to tasks, stages and tables."""
