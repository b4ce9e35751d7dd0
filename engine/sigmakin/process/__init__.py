"""From a process string to currents, colour and helicities."""
