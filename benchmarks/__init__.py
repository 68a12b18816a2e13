"""Times the library beside stock PyTorch, and beside whichever peers are installed."""
