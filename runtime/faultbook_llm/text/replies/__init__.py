"""Splits a chat model's reply into reasoning, text and tool calls, and holds it to a grammar."""
