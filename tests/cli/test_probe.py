"""The container's health check, run as the image runs it."""

import os
import shutil
import subprocess
import sys

import pytest

from argand.service import probe


def healthy(server):
    env = {f"ARGAND_{name.upper()}": str(value) for name, value in server.settings.items()}
    ended = subprocess.run([sys.executable, "-P", probe.__file__], env=os.environ | env)
    return ended.returncode == 0


@pytest.mark.parametrize("tls", [False, True])
def test_the_probe_follows_the_server(start_server, tmp_path, tls):
    settings = {"api_key": "a-key-for-this-test"}
    if tls:
        if not shutil.which("openssl"):
            pytest.skip("needs openssl to make a certificate")
        command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -out cert -keyout key"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
        settings |= {"ssl_certfile": tmp_path / "cert", "ssl_keyfile": tmp_path / "key"}
    server = start_server(**settings)
    assert healthy(server)
    server.stop()
    assert not healthy(server)
