"""What we said is part of the channel's history, like anything that we heard."""

import time
from collections.abc import Callable, Sequence

from tagmate.core.chat import RELAYED, Message, Person, Place, Role
from tagmate.core.platform import Post
from tagmate.delivery import parcels
from tagmate.delivery.parcels import Address, Parcel
from tagmate.delivery.sender import Sender
from tagmate.store.channels import change_conversation, open_conversation
from tagmate.store.database import Tx
from tagmate.store.journal import is_erased
from tagmate.store.messages import add_message, erase_message, find_message, rewrite_message

SELF = Person("self", "Tagmate", Role.SELF)

Sent = Callable[[Tx, Address, Message, int], object]


def record(
    tx: Tx, parcel: Parcel, sender: Sender, posts: Sequence[Post], hooks: Sequence[Sent]
) -> None:
    address = parcel.address
    parcels.note_delivered(tx, parcel, sender.sent)
    speaker = posts[-1].speaker if posts else ""
    author = Person(RELAYED, speaker, Role.BOT) if speaker else SELF
    for message_id, post in zip(sender.sent, posts, strict=False):
        thread = sender.platform.thread_of(address.place, message_id)
        if address.run_id and is_erased(tx, address.run_id):  # It was already on its way.
            erase_message(tx, address.channel_id, message_id)
        elif post.state != "waiting":
            place, now = Place(address.place.channel, thread), time.time()
            message = Message(place, message_id, author, post.text, now)
            number = add_message(tx, address.channel_id, message, address.run_id)
            number = number or _store_again(tx, address, message)
            for hook in hooks:
                hook(tx, address, message, number)
        if thread != address.place.thread and not speaker:  # Replies to our words are follow-ups.
            conversation = open_conversation(tx, address.channel_id, thread)
            change_conversation(tx, conversation, replied_at=time.time())


def _store_again(tx: Tx, address: Address, message: Message) -> int:
    """It was edited, or read back from the platform before its delivery was recorded."""
    stored, by = find_message(tx, address.channel_id, message.id), message.author
    if not stored.deleted:
        author = {"author_id": by.id, "author_name": by.name, "author_role": int(by.role)}
        rewrite_message(tx, stored.id, message, run_id=address.run_id, **author)
    return int(stored.id)
