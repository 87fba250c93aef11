"""Importing these writes matplotlib's font list, and any bytecode that is missing."""

import importlib

if __name__ == "__main__":
    for name in ("matplotlib.pyplot", "matplotlib.backends.backend_agg", "pandas"):
        importlib.import_module(name)
