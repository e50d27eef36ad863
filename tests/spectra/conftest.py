"""`client` is the local one, or with ARGAND_EVERY_CLIENT=1 each kind in turn, as `anywhere` is."""

import os

from ..gpu.conftest import emulated, no_real_cudss_on_the_emulator  # noqa: F401
from ..loops.conftest import anywhere
from ..loops.conftest import client as local

client = anywhere if os.environ.get("ARGAND_EVERY_CLIENT") else local
