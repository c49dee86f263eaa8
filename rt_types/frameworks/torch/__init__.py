"""Kernels as operations of PyTorch."""
