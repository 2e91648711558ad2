"""What every model family shares: input checks, row blocks, executors and the EM loop."""
