"""What `fastkernels spectrum` does: read captures, fit them, rank channels and report."""
