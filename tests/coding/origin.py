"""A sample repository with one failing test, as a folder and behind a git server."""

import base64
import os
import subprocess

from aiohttp import web

TOKEN = "c0ffee-Loud-4410-push"
FILES = {
    "prices.py": "def total(prices):\n    return sum(prices[1:])\n",
    "test_prices.py": (
        "import unittest\n\nfrom prices import total\n\n\nclass Total(unittest.TestCase):\n"
        "    def test_all_are_added(self):\n        self.assertEqual(total([2, 3]), 5)\n"
    ),
    ".gitignore": "__pycache__/\n",
}
ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *args, given=None):
    who = ("-c", "user.name=t", "-c", "user.email=t@localhost")
    done = subprocess.run(
        ["git", "-C", folder, *who, *args], input=given, env=ENV, capture_output=True
    )
    assert not done.returncode, done.stderr
    return done.stdout


class Sample:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-q", "-b", "trunk")
        self.commit(FILES)

    def git(self, *args, given=None):
        return git(self.folder, *args, given=given).decode().strip()

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")

    @property
    def entry(self):
        return f'[[repository]]\nname = "shop"\npath = "{self.folder}"\n'

    @property
    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)", "refs/heads/tagmate").split()

    async def serve(self, request):
        login = base64.b64decode(request.headers.get("Authorization", "")[6:]).decode()
        if not login.endswith(f":{TOKEN}"):
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic realm=git"})
        service = request.query.get("service") or request.path.rpartition("/")[2]
        command = service.removeprefix("git-"), "--stateless-rpc"
        if request.method == "POST":
            body = git(self.folder, *command, ".", given=await request.read())
            return web.Response(body=body, content_type=f"application/x-{service}-result")
        head = f"{len(service) + 15:04x}# service={service}\n0000".encode()
        body = head + git(self.folder, *command, "--advertise-refs", ".")
        return web.Response(body=body, content_type=f"application/x-{service}-advertisement")
