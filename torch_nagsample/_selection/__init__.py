"""Selecting nodes of a hierarchy on plain tensors, in code that TorchScript can compile."""
