"""Argand."""
