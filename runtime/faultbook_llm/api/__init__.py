"""What users call: `load`, a model, its sessions and its streams."""
