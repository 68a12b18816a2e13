"""Files. Import `read_cloud` from `torch_nagsample`; NAG files are read by `NAG.load`."""
