from dataclasses import replace

import pytest

from tagmate.core.chat import Place
from tagmate.core.errors import PlatformError, TagmateError
from tagmate.platforms.local.files import attach
from tagmate.platforms.local.names import local_channel
from tagmate.platforms.local.platform import Local

OPS = local_channel("ops")


@pytest.mark.parametrize("name", ["ops", "#Ops", " local-ops "])
def test_spellings_of_a_name_are_one_channel(name):
    assert local_channel(name).folder == "local-ops"


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\\b", "a\0", "-x", "x" * 61])
def test_a_name_that_is_no_plain_folder_is_refused(name):
    with pytest.raises(TagmateError):
        local_channel(name)


async def test_an_attachment_is_a_copy_that_only_its_channel_can_read(tmp_path):
    (original := tmp_path / "a.csv").write_bytes(b"1,2")
    local, file = Local(tmp_path), attach(tmp_path, OPS, original)
    original.write_bytes(b"changed")
    assert await local.download(OPS, file, 3) == b"1,2"
    outside = replace(file, id="../../../a.csv")
    for refused in ((OPS, file, 2), (local_channel("hr"), file, 9), (OPS, outside, 9)):
        with pytest.raises(PlatformError):
            await local.download(*refused)


async def test_an_upload_says_where_its_copy_is(tmp_path):
    local, shown = Local(tmp_path), []
    with local.watch(Place(OPS, "t"), shown.append):
        await local.upload(Place(OPS, "t"), "chart.png", b"png", "key.0")
    (copy,) = tmp_path.rglob("chart.png")
    assert copy.read_bytes() == b"png"
    assert shown[0].post.text.endswith(str(copy))
