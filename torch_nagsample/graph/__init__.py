"""Other libraries' interfaces to the graph operators. Import them from `torch_nagsample`."""
