"""A contract and a trigger test for each error."""
