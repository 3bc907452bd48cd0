"""Adapts PyTorch, Triton, CuPy and the other clients of CUDA in Python to the CPU device, as they are imported."""
