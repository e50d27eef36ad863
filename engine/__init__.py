"""Graphs of complex sparse tensors, from ops to kernels. Knows nothing of HTTP."""
