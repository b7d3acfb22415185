"""The back end: a checked catalog -> the text of each generated file. Start at `render`."""
