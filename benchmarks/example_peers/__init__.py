"""The examples' losses in JAX and PyTorch. Each function yields its ways, by name."""
