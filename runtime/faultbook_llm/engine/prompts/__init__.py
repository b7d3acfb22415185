"""From text, conversations and pictures to token ids and tiles."""
