"""One adapter a library, ours included.

A module sets `NAME`, `PACKAGE` (the import that it needs) and, to run only with `--full` and in a
process of its own, `HEAVY = True`. For each family that it handles it has a function of that name,
which takes a case and returns the call to time, or None if the library has no such operation.
"""
