"""Variational Bayes: EM whose E-step takes expected logs, and whose M-step updates posteriors."""
