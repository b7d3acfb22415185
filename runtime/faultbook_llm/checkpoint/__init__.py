"""Finding and reading checkpoints on the host: files, configs, tensors and their layouts."""
