"""Shared libraries through which compiled generators reach sigmakin.

A library is a thin C shell (`native/`) that passes arrays to a companion Python process (`companion`).
The companion holds the bridge, on a service or on this machine. Python is not embedded in the generator,
because madspace holds the interpreter lock while its threads call the library, which would deadlock.
"""
