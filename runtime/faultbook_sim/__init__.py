"""A simulated GPU: a stand-in CUDA driver that executes PTX."""
