"""Support code for the scenarios and benchmarks: paths of the built programs, and the servers that tests start."""

import os
from pathlib import Path

# The root of the checkout.
ROOT = Path(__file__).parents[2]

# The build directory, and in it the product, the stand-in's ODBC driver and the stand-in's tbuild.
BIN_DIR = Path(os.environ.get("TDFERRY_BIN_DIR", ROOT / "target" / "release"))
TDFERRY = BIN_DIR / "tdferry"
STANDIN = BIN_DIR / "libtdferry_standin.so"
TBUILD = BIN_DIR / "standin-tbuild"

# Downloads and generated data that are reused across checkouts.
CACHE_DIR = Path(os.environ.get("TDFERRY_CACHE_DIR", Path.home() / ".cache" / "tdferry"))
