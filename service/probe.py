"""The container's health check: exits with 0 if the server beside it is ready.

It is run as a script, so that it doesn't import NumPy and SciPy every few seconds.
"""

import os
import ssl
from http.client import HTTPConnection, HTTPSConnection


def main() -> int:
    host = os.environ.get("ARGAND_HOST") or "127.0.0.1"
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    port = int(os.environ.get("ARGAND_PORT") or 8000)
    connection = HTTPConnection(host, port, timeout=4)
    if os.environ.get("ARGAND_SSL_CERTFILE"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False  # the certificate names the public host; no key is sent
        context.verify_mode = ssl.CERT_NONE
        connection = HTTPSConnection(host, port, timeout=4, context=context)
    try:
        connection.request("GET", "/health/ready")
        status = connection.getresponse().status
    except OSError as error:
        print(f"no answer on port {port}: {error}")
        return 1
    print(f"/health/ready answered {status}")
    return int(status != 200)


if __name__ == "__main__":
    raise SystemExit(main())
