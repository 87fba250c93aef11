"""The files in deploy/ agree with the program. Nothing here starts a container."""

import json
import re
import tomllib
from pathlib import Path

import yaml

from tagmate.config.settings import Settings, load_settings

ROOT = Path(__file__).parents[1]


def read(name):
    return (ROOT / "deploy" / name).read_text()


def test_the_image_names_real_settings_and_extras_and_compose_its_ports(tmp_path):
    image = read("Dockerfile")
    env = dict(re.findall(r"\b(TAGMATE_\w+)=(\S+)", image))
    assert {name.lower() for name in env} <= Settings.model_fields.keys()
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert set(re.search(r"ARG EXTRAS=(\S+)", image)[1].split(",")) <= extras.keys()

    settings = load_settings(environ=env | {"DATA_DIR": str(tmp_path)})
    ports = settings.tagmate_port, settings.tagmate_public_port, settings.tagmate_monitor_port
    for name in ("compose.yaml", "compose.cluster.yaml"):
        services = yaml.safe_load(read(name))["services"].values()
        published = {port for service in services for port in service.get("ports", ())}
        assert published == {f"127.0.0.1:{port}:{port}" for port in ports}


def test_a_stop_leaves_time_to_drain():
    drain = Settings.model_fields["tagmate_drain_seconds"].default
    for name in ("compose.base.yaml", "tagmate.service"):
        assert (
            int(re.search(r"(?:grace_period: |TimeoutStopSec=)(\d+)", read(name))[1]) > drain + 10
        )


def test_the_container_is_refused_what_is_not_listed():
    profile = json.loads(read("seccomp.json"))
    allowed = {name for rule in profile["syscalls"] for name in rule["names"]}
    assert profile["defaultAction"] == "SCMP_ACT_ERRNO"
    assert not allowed & {"bpf", "io_uring_setup", "keyctl", "ptrace", "setns", "userfaultfd"}
