"""The measurements behind `sigmakin bench`. Their options and tables are in `commands/bench/`."""
