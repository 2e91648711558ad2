"""The benchmark harness and the `fastkernels` command."""
