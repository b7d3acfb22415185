"""The kernels' sources, the declarations of their arguments, and the table of their variants."""
