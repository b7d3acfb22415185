"""From a config and tensor names to a description of a model, a plan, and a running decoder."""
