import asyncio
import itertools

import pytest
from structlog.testing import capture_logs

from tagmate.core.errors import ConfigError
from tagmate.platforms.telegram import ADAPTER, listener
from tagmate.platforms.telegram.adapter import Telegram
from tests.fakes.telegram import ALICE, BOT


async def test_an_update_is_confirmed_only_once_it_is_stored(telegram, group, inbox, heard):
    inbox.gate.clear()
    inbox.failures = [OSError("The disk is full.")]
    telegram.say(group, ALICE, "hello")
    await telegram.until(lambda: inbox.events)
    await asyncio.sleep(0.05)
    assert telegram.updates and not telegram.connected
    inbox.gate.set()
    assert [message.text for message in await heard()] == ["hello"]


async def test_an_unreadable_update_holds_up_no_other(telegram, group, heard):
    chat = telegram.chats[group].raw
    for broken in (
        {"message": {"chat": None}},
        {"message": {"chat": chat, "message_id": 1, "text": "a", "entities": [{"offset": "x"}]}},
        {"callback_query": {"message": 3}},
        {"my_chat_member": []},
        {"a_future_kind": {}},
    ):
        telegram.push({"update_id": next(telegram.update_ids)} | broken)
    telegram.say(group, ALICE, "hello")
    assert [message.text for message in await heard()] == ["hello"]


async def test_update_ids_may_start_again_lower(telegram, group, heard):
    telegram.say(group, ALICE, "before")
    await heard()
    telegram.arrived.set()  # The poll that confirmed it ends with nothing.
    polls = len(telegram.called("getUpdates"))
    await telegram.until(lambda: len(telegram.called("getUpdates")) > polls)
    telegram.update_ids = itertools.count(3)
    telegram.say(group, ALICE, "after a quiet week")
    telegram.say(group, ALICE, "and more")
    assert len(await heard()) == 2


async def test_an_album_that_trickles_in_is_one_message(telegram, group, heard, monkeypatch):
    monkeypatch.setattr(listener, "ALBUM_SECONDS", 0.25)
    telegram.say(group, ALICE, "", {"a.txt": b"a"}, media_group_id="9")
    await telegram.until(lambda: not telegram.connected)
    telegram.say(group, ALICE, "both", {"b.txt": b"b"}, media_group_id="9")
    [message] = await heard()
    assert (message.text, [file.name for file in message.files]) == ("both", ["a.txt", "b.txt"])


async def test_a_backlog_keeps_its_order_and_its_albums(telegram, group, heard):
    for number in range(98):
        telegram.say(group, ALICE, str(number))
    telegram.say(group, ALICE, "98", {f"{n}.txt": b"x" for n in range(5)})
    messages = await heard()
    assert [int(message.text) for message in messages] == list(range(99))
    assert len(messages[-1].files) == 5


@pytest.mark.parametrize("how", [502, 429, "drop"])
async def test_polling_outlasts_trouble_and_logs_no_token(telegram, group, inbox, heard, how):
    with capture_logs() as logs:
        telegram.fail("getUpdates", how, times=2)
        telegram.say(group, ALICE, "hello")
        assert len(await heard()) == 1
    assert inbox.states == ["connected", "disconnected", "connected"]
    assert "can't be reached" in str(logs) and telegram.token.partition(":")[2] not in str(logs)


async def test_a_second_reader_is_explained(telegram, inbox):
    other = Telegram(telegram.token, telegram.url)
    with capture_logs() as logs:
        await other._api.call("getUpdates")
        await telegram.until(lambda: "Another program is reading" in str(logs))
    await other.close()


async def test_privacy_mode_is_explained_unless_the_bot_is_an_admin(telegram, group, heard):
    with capture_logs() as logs:
        telegram.set_status(group, BOT, "administrator")
        await heard()
        assert str(group) not in str(logs)
        telegram.set_status(group, BOT, "member")
        await heard()
    assert logs[-1]["chat"] == str(group) and "/setprivacy" in logs[-1]["fix"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"TELEGRAM_BOT_TOKEN": "1:revoked"}, "@BotFather"),
        ({"TELEGRAM_BOT_TOKEN": "1:revoked/../x"}, "should look like 123456"),
        ({"TELEGRAM_API_URL": "127.0.0.1"}, "TELEGRAM_API_URL should"),
        ({"TELEGRAM_API_URL": "http://127.0.0.1:99999"}, "TELEGRAM_API_URL should"),
        ({}, "has a webhook"),
    ],
)
async def test_what_can_never_work_is_named(telegram, idle_inbox, tmp_path, change, words):
    telegram.webhook, env = "https://example.com/hook-secret", telegram.env | change
    adapter = ADAPTER.open(env, tmp_path)
    with pytest.raises(ConfigError, match=words) as raised:
        await adapter.listen(idle_inbox)
    await adapter.close()
    [failed] = [str(check) for check in await ADAPTER.check(env) if check.status == "fail"]
    assert words in failed
    assert not any(secret in f"{raised.value} {failed}" for secret in ("revoked", "hook-secret"))


@pytest.mark.parametrize(("privacy", "status"), [(True, "warn"), (False, "ok")])
async def test_doctor_reports_privacy_mode_and_reads_no_update(telegram, privacy, status):
    telegram.privacy = privacy
    checks = await ADAPTER.check(telegram.env)
    assert [check.status for check in checks] == ["ok", "ok", status]
    assert not telegram.called("getUpdates")
