"""Drafting a catalog from the error enums of thiserror and snafu. Start at `draft`."""
