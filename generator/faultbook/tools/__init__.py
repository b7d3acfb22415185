"""What the commands other than `generate` do."""
