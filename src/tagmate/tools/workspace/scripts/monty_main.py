"""Runs the code on its input in Monty, an interpreter that can reach only what it is handed."""

import json
import sys

from pydantic_monty import Monty, MontyError, MountDir, ResourceLimits


def main() -> None:
    job = json.loads(sys.argv[1])
    limits = ResourceLimits(max_memory=job["memory"], max_suspensions=1_000_000)
    try:
        with Monty(binary_path=job["binary"]) as pool, pool.checkout(limits=limits) as session:
            value = session.feed_run(
                sys.stdin.read(),
                print_callback=lambda _, text: print(text, end="", flush=True),
                mount=[MountDir(**mount) for mount in job["mounts"]],
            )
    except MontyError as error:
        print(error.display() if hasattr(error, "display") else error)
        sys.exit(1)
    if value is not None:
        print(repr(value))


if __name__ == "__main__":
    main()
