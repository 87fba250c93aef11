import functools
import shutil
import subprocess

import pytest


@functools.cache
def _bubblewrap_works():
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return shutil.which("bwrap") and not subprocess.run(trial, capture_output=True).returncode


@pytest.fixture
def bubblewrap():
    """Asked apart from Tagmate's own probe, so that a broken sandbox fails instead of skipping."""
    if not _bubblewrap_works():
        pytest.skip("bubblewrap is not installed, or may not make namespaces")


@pytest.fixture(params=["bubblewrap", "monty"])
def kind(request, team):
    if request.param == "monty":
        team.env["TAGMATE_SANDBOX_KIND"] = "monty"
    else:
        request.getfixturevalue("bubblewrap")
    return request.param
