"""What the tests of the administration pages and of the API share."""

import re

from tests.fakes.model import Reply

API = "/api/v1"
HOSTILE = "<script>alert(1)</script>"
POST = Reply(calls=[("post_to_channel", {"text": "Lunch at one"})])
ASK_FIRST = '[tools]\npost_to_channel = "ask"\n'


async def got(visitor, path, **query):
    response = await visitor.get(API + path, params=query)
    assert response.status_code == 200, response.text
    return response.json()


async def did(visitor, path, **fields):
    """Submit a form that must work. Returns where the browser is sent."""
    response = await visitor.submit(path, **fields)
    assert response.status_code == 204, response.text
    return response.headers["X-Go"]


async def refused(visitor, path, status, **fields):
    """Submit a form that must not work. Returns why."""
    response = await visitor.submit(path, **fields)
    assert response.status_code == status, response.text
    return response.json()["detail"]


async def bearer(site, owner, *permissions, **more):
    """A client with nothing but a new token of the owner's."""
    made = await owner.submit("/tokens", label="Pipeline", permission=permissions, **more)
    client = await site.stranger()
    client.headers["Authorization"] = f"Bearer {re.search('tgm_[0-9a-f]+', made.text)[0]}"
    return client
