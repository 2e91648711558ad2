"""One question a module: `run` yields raw rows, and `section` turns saved rows into a report.

A module may also set `ORDER`, its place in the report (default 50), and `FULL_ONLY = True`.
"""
