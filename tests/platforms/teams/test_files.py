import pytest

from tagmate.core.errors import PlatformError
from tests.fakes.teams import ALICE, BOB, FakeTeams


async def fetched(bot, message, limit=100):
    [file] = message.files
    return await bot.adapter.download(message.place.channel, file, limit)


async def test_personal_files_need_no_graph(teams, bot):
    teams.roles.clear()
    heard = await bot.hears(chat := teams.personal(ALICE), files={"a b.txt": b"abc"})
    assert "/download/" not in str(heard)
    assert await fetched(bot, heard) == b"abc"
    with pytest.raises(PlatformError, match="limit of 2 bytes"):
        await fetched(bot, heard, 2)
    teams.fail("download", 401)
    with pytest.raises(PlatformError, match="send it again"):
        await fetched(bot, heard)

    for key in "ab":
        await bot.adapter.upload(heard.place, "../r?.txt", key.encode(), key)
    await bot.stop()
    await bot.start()
    wanted, unwanted = chat.ours
    assert (await teams.consent(chat, wanted)).content == b"a"
    await teams.consent(chat, unwanted, "decline")
    [card] = chat.ours
    assert card.activity["attachments"][0]["name"] == "_r_.txt"
    assert not list((bot.home / "teams/offers").iterdir())


async def test_a_file_is_found_without_a_hint_and_despite_throttling(teams, bot, channel):
    heard = await bot.hears(channel, files={"a.txt": b"a"}, hint=False)
    assert await fetched(bot, heard) == b"a"
    teams.fail("message", 429)
    assert await fetched(bot, await bot.hears(channel, thread=heard.id, files={"b": b"b"})) == b"b"


async def test_a_link_does_not_open_someone_elses_file(teams, bot, channel):
    shared = teams.add_item("plan.txt", b"plan", BOB.oid, channel.name)
    assert await fetched(bot, await bot.hears(channel, files={"plan.txt": shared})) == b"plan"
    private = teams.add_item("pay.txt", b"pay", BOB.oid, "payroll")
    with pytest.raises(PlatformError, match="Upload a copy"):
        await fetched(bot, await bot.hears(channel, files={"pay.txt": private}))


async def test_channel_files_name_the_missing_permission(teams, bot, channel):
    teams.roles.clear()
    heard = await bot.hears(channel, files={"a.txt": b"a"})
    with pytest.raises(PlatformError, match=r"Files\.Read\.All"):
        await fetched(bot, heard)
    with pytest.raises(PlatformError, match=r"Files\.ReadWrite\.All"):
        await bot.adapter.upload(heard.place, "a.txt", b"b", "k")


async def test_an_upload_replaces_nothing(teams, bot, channel):
    heard = await bot.hears(channel, files={"a.txt": b"theirs"})
    await bot.adapter.upload(heard.place, "a.txt", b"ours", "k")
    assert {i.name: i.content for i in teams.items.values()} == {
        "a.txt": b"theirs",
        "a 1.txt": b"ours",
    }
    assert channel.ours[0].text == "📎 a 1.txt"


async def test_the_token_goes_only_to_teams_own_pictures(teams, bot, channel):
    async def picture(url):
        attachments = [{"contentType": "image/*", "contentUrl": url}]
        return await fetched(bot, await bot.hears(channel, attachments=attachments))

    path = f"v3/attachments/{teams.add_item('p', b'png', ALICE.oid, '').id}/views/original"
    assert await picture(teams.service_url + path) == b"png"
    async with FakeTeams() as other:
        for url in (
            other.service_url + path,
            f"{teams.service_url}v3/conversations/x/pagedmembers",
        ):
            with pytest.raises(PlatformError, match="not stored in Teams"):
                await picture(url)
        assert not other.calls
