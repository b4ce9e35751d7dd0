"""The parts of `sigmakin generate`: the run, and its Parquet and plot output."""
