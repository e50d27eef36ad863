"""The protocol, apart from HTTP: bytes <-> documents <-> tensors, graphs and errors."""
