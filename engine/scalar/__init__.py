"""Scalar functions, written once in real arithmetic for every device."""
