"""One module for each operation: it checks the operands and picks the kernel and its shape."""
