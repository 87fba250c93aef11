"""Importing these writes matplotlib's font list, and any bytecode that is missing."""

if __name__ == "__main__":
    import matplotlib.backends.backend_agg
    import matplotlib.pyplot  # noqa: F401
    import pandas  # type: ignore[import-untyped]  # noqa: F401
