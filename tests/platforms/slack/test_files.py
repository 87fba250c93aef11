import time
from dataclasses import replace

import pytest

from tagmate.core.chat import File
from tagmate.core.errors import PlatformError, Unclear
from tests.fakes.slack import ALICE, GENERAL, FakeSlack


@pytest.fixture
def file(slack):
    return File(slack.add_file("a.csv", b"a,b\n")["id"], "a.csv", "text/csv", 4)


async def test_a_stub_is_completed_and_downloaded(slack, adapter, heard, file, thread):
    stub = {"id": file.id, "file_access": "check_file_info"}
    await slack.announce(GENERAL, slack.store(GENERAL, ALICE, {"files": [stub]}))
    assert [m.files for m in await heard()] == [(file,)]
    assert await adapter.download(thread.channel, file, 4) == b"a,b\n"


@pytest.mark.parametrize("size", [4, 0])
async def test_the_limit_holds_whatever_size_is_claimed(adapter, thread, file, size):
    with pytest.raises(PlatformError, match="larger than the limit of 3 bytes"):
        await adapter.download(thread.channel, replace(file, size=size), 3)


async def test_a_login_page_is_not_a_file(slack, adapter, thread, file):
    page = File(slack.add_file("a.html", b"<p>")["id"], "a.html")
    assert await adapter.download(thread.channel, page, 99) == b"<p>"
    slack.files[file.id]["login_page"] = True
    with pytest.raises(PlatformError, match=r"login page.*files:read"):
        await adapter.download(thread.channel, file, 99)
    slack.scopes.remove("files:read")
    with pytest.raises(PlatformError, match="files:read"):
        await adapter.download(thread.channel, page, 99)


async def test_redirects_within_slack_are_followed(slack, adapter, thread, file):
    slack.files[file.id]["redirect"] = f"/files/{slack.add_file('b.csv', b'moved')['id']}"
    assert await adapter.download(thread.channel, file, 99) == b"moved"


@pytest.mark.parametrize("field", ["url_private_download", "redirect"])
async def test_the_token_never_leaves_slack(slack, adapter, thread, file, field):
    async with FakeSlack() as elsewhere:
        slack.files[file.id][field] = f"{elsewhere.api_url}auth.test"
        with pytest.raises(PlatformError):
            await adapter.download(thread.channel, file, 99)
    assert not elsewhere.calls


async def test_an_upload_is_found_after_a_crash(slack, adapter, connect, thread):
    since = time.time()
    first = await adapter.upload(thread, "a.png", b"one", "k1")
    assert await adapter.find_sent(thread, "k2", since) is None
    slack.fail("files.completeUploadExternal", "drop", after=True)
    with pytest.raises(Unclear):
        await adapter.upload(thread, "b.png", b"two", "k2")
    shown = [reply.files for reply in slack.replies(GENERAL, thread.thread)]
    assert shown == [{"a.png": b"one"}, {"b.png": b"two"}]
    assert [await connect().find_sent(thread, key, since) for key in ("k1", "k2")] == [*slack.files]
    assert first == next(iter(slack.files))
