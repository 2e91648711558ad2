"""Inputs on which mixture and HMM libraries go wrong, each with its right answer.

A case is a function of a library (any object with the estimators as attributes). Its docstring is
its name in the report, and it raises `Wrong` unless the library gets it right.
"""
