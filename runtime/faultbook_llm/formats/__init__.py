"""How checkpoints store matrices. Each format is one module, and gives one of a few layouts."""
