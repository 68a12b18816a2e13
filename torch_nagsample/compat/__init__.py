"""Other packages' functions under their own names, on our operators."""
