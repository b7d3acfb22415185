"""An inference runtime for CUDA devices and CPUs."""
