"""Turns prompts into text: tokenizing, batching, K/V bookkeeping and sampling policy."""
