"""Stops, and notes, any attempt of a cluster's process to use an address other than loopback's."""

import os
import sys


def guard(event, args):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        host = args[1][0] if isinstance(args[1], tuple) else "127.0.0.1"  # else a Unix socket
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = args[0]
    else:
        return
    if host not in ("127.0.0.1", "::1"):
        with open(os.path.join(os.environ["CLUSTER_NOTES"], "strays"), "a") as strays:
            print(event, repr(host), file=strays)
        raise RuntimeError(f"{event} to {host!r}")


sys.addaudithook(guard)
