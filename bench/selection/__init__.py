"""Choosing kernel counts, covariance types and families: the vowel study, and `sweep`."""
