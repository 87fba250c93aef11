"""Measure Tagmate beside its peers. Exits with 1 if a target is missed."""

import argparse
import fcntl
import importlib
import os
import pkgutil
import shutil
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping
from types import ModuleType

from bench import suites
from bench.report import chart, machine, table

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def parse(found: Mapping[str, ModuleType]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=found, default=list(found))
    parser.add_argument("--repeats", type=int, default=1, help="report the median of this many")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    for suite in found.values():
        if hasattr(suite, "add_options"):
            suite.add_options(parser)
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")
    return options


def isolate() -> None:
    """Start again in a network namespace of our own. Returns if the system allows none."""
    if unshare := shutil.which("unshare"):
        command = [unshare, "--net", *(["--map-root-user"] if os.geteuid() else [])]
        if subprocess.run([*command, "true"], capture_output=True).returncode == 0:
            again = [sys.executable, "-m", "bench", *sys.argv[1:], "--isolated"]
            os.execv(unshare, [*command, *again])


def main() -> int:
    if sys.platform != "linux":
        sys.exit("The benchmarks read /proc, so they need Linux.")
    found = {
        module.name: importlib.import_module(f"{suites.__name__}.{module.name}")
        for module in pkgutil.iter_modules(suites.__path__)
    }
    options = parse(found)
    if options.isolated:
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    else:
        for name in options.suites:
            if hasattr(found[name], "prepare"):
                found[name].prepare(options)
        isolate()
    # Unwinding ends the bot, which has a session of its own and would otherwise outlive us.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    network = "loopback only" if options.isolated else "network NOT isolated"
    print(f"{machine()}; {network}; repeats: {options.repeats}", flush=True)
    missed = False
    for name in options.suites:
        rows = found[name].run(options)
        print(f"\n{name}\n{table(rows)}\n{chart(rows)}".rstrip(), flush=True)
        missed |= any(row.verdict == "MISS" for row in rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
