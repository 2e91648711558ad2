"""Reading a fit: what the `summary`, `annotate` and residuals of mixtures and HMMs share."""
