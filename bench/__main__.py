"""`python -m fastkernels_bench` is the `fastkernels` command."""

from .cli import main

if __name__ == "__main__":
    main()
