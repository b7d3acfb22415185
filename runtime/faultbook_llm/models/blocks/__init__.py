"""What families are made of. A block holds its config keys, tensors, state and forward pass."""
