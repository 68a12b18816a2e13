"""Files. Import `read_cloud` and `write_cloud` from `torch_nagsample`; a NAG has `load`, `save`."""
