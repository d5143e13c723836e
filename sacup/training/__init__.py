"""One training run, including its configuration, batches, optimization and logging."""
