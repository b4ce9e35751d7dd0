"""The amplitudes of a process, as currents of definite colour component and chirality."""
