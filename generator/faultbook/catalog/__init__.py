"""The front end: YAML text -> tree -> checked shape -> checked model. Start at `load`."""
