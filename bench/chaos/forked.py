"""`tagmate serve`, forked from a process that has imported its code and done nothing else.

Importing is most of a start, and a campaign has hundreds.
"""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path

from bench.slackrig.process import Bot

# What a server imports on demand: SDKs, and adapters behind their entry points.
_LIBRARIES = ("mcp", "mcp.client.stdio", "genai_prices.data", "uvicorn")
_UNUSED = ("testing", "migrations", "temporal", "postgres", "scripts", "__main__")


def _modules() -> list[str]:
    import tagmate

    root = Path(tagmate.__file__).parents[1]
    found = (path.relative_to(root).with_suffix("").parts for path in root.glob("tagmate/**/*.py"))
    names = (".".join(parts).removesuffix(".__init__") for parts in found)
    return [*_LIBRARIES, *sorted(n for n in names if not any(word in n for word in _UNUSED))]


def _serve(env: dict[str, str], cwd: Path, log: Path) -> None:
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.argv = ["tagmate", "serve"]
    runpy.run_module("tagmate", run_name="__main__")


class _Child(multiprocessing.get_context("forkserver").Process):
    """As much of `Popen` as `Bot` uses."""

    def poll(self) -> int | None:
        return self.exitcode

    def wait(self) -> None:
        self.kill()  # It may not have had a process group yet.
        self.join()


class ForkedBot(Bot):
    def spawn(self) -> None:
        multiprocessing.set_forkserver_preload([__name__, *_modules()])
        self._process = _Child(target=_serve, args=(self.env, self.cwd, self.log))
        self._process.start()
