"""What plugs into PyTorch Geometric, which is imported only once one of its objects is used."""
