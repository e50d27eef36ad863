"""`python -m argand.service.cluster.credentials FOLDER` writes a cluster's cert.pem and key.pem.

They last for a year. Existing ones are kept, since a running cluster may be using them.
"""

from argparse import ArgumentParser
from pathlib import Path

from distributed import Security


def write_credentials(folder: Path) -> None:
    cert, key = folder / "cert.pem", folder / "key.pem"
    if cert.exists() or key.exists():
        print(f"{folder} already has credentials; delete cert.pem and key.pem to renew them")
        return
    security = Security.temporary()
    folder.mkdir(parents=True, exist_ok=True)
    key.touch(0o600, exist_ok=False)
    key.write_text(security.tls_client_key)
    cert.write_text(security.tls_client_cert)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    try:
        write_credentials(parser.parse_args().folder)
    except OSError as error:
        parser.error(str(error))
