"""A discriminated union of the errors, and a parser for them."""
