"""Libraries of matrix elements that run without Python.

The engine builds its usual pipelines for a back end that only records them (`recording`). Their kernels are
linked into the library as they are, and their steps become C data (`steps`, `tables`), which a small C
program runs (`native/`). So validation, sorting and every observable are the engine's own. Whatever depends
on the parameters is a list of numbers (`values`), which lies in a file of its own (`parameter_file`).
"""
