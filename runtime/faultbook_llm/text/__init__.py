"""From text, conversations and pictures to token ids and tiles, and from token ids to replies."""
