"""GGUF files, read back into what transformers would have stored."""
