"""One adapter a library, ours included.

A module sets `NAME` and `PACKAGE`, the import that it needs. `HEAVY = True` runs it only with
`--full`, in a process of its own, where `TIME_LIMITS` may give the seconds allowed by family.
For each family that it handles, it has a function of that name. The function takes a case and
returns the call to time, which returns the answer. `handles(case)`, if present, declines cases.
"""
