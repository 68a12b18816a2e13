"""Runs the PTX that nvcc makes of csrc/cuda on the CPU. README.md says how to use it."""
