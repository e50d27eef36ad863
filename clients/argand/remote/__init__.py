"""The transport to a server. `argand.connect` imports it on first use."""
