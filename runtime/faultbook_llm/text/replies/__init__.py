"""Splits a chat model's reply into its reasoning, its text and its tool calls."""
