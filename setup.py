"""Refuses to build from a checkout that has lost its links. All settings are in pyproject.toml."""

from pathlib import Path

from setuptools import setup

for name in ("engine", "service"):
    if not Path("clients/argand", name, "__init__.py").is_file():
        raise SystemExit(
            f"clients/argand/{name} must be a symbolic link to ../../{name}, or the package would"
            " lack it. Clone again with: git clone -c core.symlinks=true"
        )

setup()
