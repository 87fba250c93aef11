"""Events: alerts from listed bots, and webhooks. Nobody asks for their runs, so those only read."""

from tagmate.proactive.events import alerts, hooks, receiving
from tagmate.runtime.plugins import Kind, Registry


def register(registry: Registry) -> None:
    registry.add_policy("alerts", alerts.Alerts)
    registry.add_kind(Kind(alerts.KIND, "optional"))
    registry.on_bot_message(alerts.on_bot_message)

    receiver = receiving.Receiver()
    registry.add_policy(hooks.TABLE, hooks.schema(registry.redact))
    registry.add_kind(Kind(receiving.KIND, "optional"))
    registry.on_start(receiver.start)
    registry.route("POST", hooks.PATH, receiving.MAX_BODY, receiver.needed)(receiver.receive)
