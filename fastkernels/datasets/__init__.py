"""Four small public data sets with fixed splits. Credits and terms are in CREDITS.md."""

from fastkernels.datasets.loaders import (
    Dataset,
    load_japanese_vowels,
    load_mnist14,
    load_spoken_digits,
    load_vowels,
)

__all__ = ["Dataset", "load_japanese_vowels", "load_mnist14", "load_spoken_digits", "load_vowels"]
