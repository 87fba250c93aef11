"""A fake Slack on a loopback port: the Web API and Socket Mode, with Slack's limits enforced.

    async with FakeSlack(agents=False) as slack:
        ...  # Start the app, in this process or another, with the variables in `slack.env`.
        await slack.until(lambda: slack.connected)
        ts = await slack.mention(GENERAL, ALICE, "hello")
        [reply] = await slack.until(lambda: slack.replies(GENERAL, ts))
        assert reply.text == "Hi" and not reply.streaming

People: ALICE and BOB (members), ADMIN, GUEST, OUTSIDER, OTHER_BOT, and BOT (the app itself).
Channels: GENERAL and RANDOM (public), PRIVATE, SHARED, GROUP_DM, DM (with ALICE), and UNJOINED.
Each is also an attribute, as in `slack.GENERAL`. Make more with `add_person`, `add_channel`, `dm`.

Acting as people (all awaited; while no socket is open, messages reach only the history):
    say(channel, user, text, thread=None, files={"a.csv": b"…"}, **raw_fields) -> ts
    mention(…)  the same, after <@BOT>
    edit(channel, ts, text), delete(channel, ts), invite(channel), kick(channel)
    react(channel, ts, user, emoji, added=True)
    click(user, shown, label), press_stop(channel, thread, user)
    emit(event)  any raw event;  redeliver()  every event so far, again

Looking:
    replies(channel, thread=None) -> [Shown]  the app's messages: all, in a thread, or "" top-level
    ephemerals(user=None) -> [Shown]
    Shown: .text .footer .steps (titles) .buttons (labels) .streaming .files .key .ts .thread .raw
    reactions(channel, ts), status(channel, thread), canvases, connected, unacked
    calls -> [Call(method, args, error)];  called(method) -> the args of each
    await until(predicate, timeout=10) -> its first true value

Faults:
    fail(method, how, times=1, after=False, retry_after=…, when=lambda args: …) -> Fault
        `how` is 429, 500, an error code, "drop" (the connection) or "hang" (until
        `fault.release()`). With `after`, the call takes effect first. `times=None` is always,
        until `fault.release()`. `fault.hits` counts.
    await drop_socket(), await disconnect(reason), silence_socket(), expire_streams()
    scopes (a set that can be changed), agents_enabled = False (answers feature_disabled)

With `http=True`, events are signed requests to the public listener (see `slack.http`).
`time_scale` shortens Slack's minute for rate limits and later redeliveries; 1 is real time.
`rates.time_scale` can be changed later. `stream_seconds` and `ack_seconds` are in real seconds.
"""

from tests.fakes.slack.server import FakeSlack
from tests.fakes.slack.workspace import (
    ADMIN,
    ALICE,
    BOB,
    BOT,
    DM,
    GENERAL,
    GROUP_DM,
    GUEST,
    OTHER_BOT,
    OUTSIDER,
    PRIVATE,
    RANDOM,
    SHARED,
    TEAM,
    UNJOINED,
    Shown,
)

__all__ = [
    "ADMIN",
    "ALICE",
    "BOB",
    "BOT",
    "DM",
    "GENERAL",
    "GROUP_DM",
    "GUEST",
    "OTHER_BOT",
    "OUTSIDER",
    "PRIVATE",
    "RANDOM",
    "SHARED",
    "TEAM",
    "UNJOINED",
    "FakeSlack",
    "Shown",
]
