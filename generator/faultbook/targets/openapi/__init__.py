"""OpenAPI 3.1 schemas and responses for problem details."""
