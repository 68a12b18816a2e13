"""The containers. Import them from `torch_nagsample`."""
