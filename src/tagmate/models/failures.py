"""Any SDK's exception, as a ModelError that can be shown in a chat."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import structlog

from tagmate.core.errors import ModelError
from tagmate.models.catalog import PROVIDERS, Route

# Servers agree on the words more than on the status codes.
OVERFLOW = (
    r"context[ _](length|window|size|limit)|prompt is too long|input is too long|request_too_large"
    r"|input token count|maximum (prompt|model) length|reduce the length"
)
QUOTA = (
    r"insufficient_quota|credit balance|insufficient (credits|funds|balance)|billing_|usage limit"
)
BAD_KEY = r"api[ _-]key[ _](not valid|invalid|expired)|invalid[ _](x-)?api[ _-]key"
NO_MODEL = r"model_not_found|model_decommissioned|not a valid model|deploymentnotfound"
FILTERED = r"content_filter|content_policy|content management policy|flagged"
UNREACHED = r"Connect(Error|Timeout|ionTimeout|or)|Proxy|PoolTimeout"
DROPPED = r"Connection|Disconnected|Timeout|Protocol|(OS|Read|Write)Error|Payload|EmptyResponse"


def filtered(route: Route, *, billed: bool) -> ModelError:
    message = f"{route.title} declined this request because of its content rules."
    return ModelError(message, billed=billed)


def explain(error: BaseException, route: Route, *, started: bool) -> ModelError:
    chain = list(_causes(error))
    kinds = {type(cause).__name__ for cause in chain}
    body = next(filter(None, (getattr(cause, "body", None) for cause in chain)), None)
    detail = str(body or error)
    status = _status(chain, body)
    detail = detail.replace(route.key, "[key]") if route.key else detail
    # The operator needs the provider's reason; a key's masked remains are of no use to anyone.
    reason = "" if status in (401, 403) else detail[:300]
    structlog.get_logger().warning(
        "model request failed", model=route.name, status=status, kinds=sorted(kinds), reason=reason
    )
    if "ContentFilterError" in kinds:
        return filtered(route, billed=True)
    if status is None and body is None:
        return _no_answer(kinds, route, started)
    billed = started or status in (None, 200) or getattr(error, "in_stream", False)
    return _refusal(status or 200, detail.lower(), route, billed, _retry_after(chain))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _status(chain: list[BaseException], body: Any) -> int | None:
    statuses = [getattr(cause, "status_code", None) for cause in chain]
    if isinstance(body, Mapping):
        statuses.append(body.get("code"))  # Gateways put it there when a stream fails.
    return next((code for code in statuses if isinstance(code, int) and 100 <= code < 600), None)


def unreachable(route: Route, *, billed: bool = False) -> ModelError:
    check = f"Check the network and {PROVIDERS[route.provider].url_variable}."
    return ModelError(f"{route.title} can't be reached. {check}", transient=True, billed=billed)


def _no_answer(kinds: set[str], route: Route, started: bool) -> ModelError:
    if re.search(UNREACHED, " ".join(kinds)) and not started:
        return unreachable(route, billed="ServerDisconnectedError" in kinds)
    if re.search(DROPPED, " ".join(kinds)):
        return ModelError(f"{route.title} broke off its answer.", transient=True, billed=True)
    if "UserError" in kinds or "ModelFeatureUnsupportedError" in kinds:
        return ModelError(f"{route.name} can't take this kind of request. The log has the reason.")
    return ModelError(f"{route.title} sent an unreadable answer.", transient=True, billed=True)


def _refusal(status: int, said: str, route: Route, billed: bool, wait: float | None) -> ModelError:
    who, entry = route.title, PROVIDERS[route.provider]
    key = entry.key_variable or entry.url_variable
    transient = overflow = False
    if status == 401 or re.search(BAD_KEY, said):
        message = f"{who} did not accept the API key. Check {key}."
    elif status == 402 or re.search(QUOTA, said):
        message = f"{who} says that the account is out of credit or quota. Check its billing."
    elif status == 429 or (status != 413 and "rate_limit" in said):
        message, transient = f"{who} is limiting how fast this account can ask.", True
    elif status == 413 or re.search(OVERFLOW, said):
        message, overflow = f"The conversation is too long for {route.name}.", True
    elif re.search(FILTERED, said):
        return filtered(route, billed=billed)
    elif status == 404 or re.search(NO_MODEL, said):
        message = f"{who} has no model {route.model}. Check the name and {entry.url_variable}."
    elif status == 403:
        message = f"{who} does not let this account use {route.model}. Check {key}."
    elif status in (503, 529) or "overloaded" in said:
        message, transient = f"{who} is overloaded.", True
    elif status in (200, 408, 409, 498) or status >= 500:
        message, transient = f"{who} had an error of its own.", True
    elif status < 400:
        message = f"{who} redirected the request. Set {entry.url_variable} to its new address."
    else:
        message = f"{who} refused the request (HTTP {status}). The log has its reason."
    retry_after = wait if transient else None
    return ModelError(
        message, transient=transient, retry_after=retry_after, overflow=overflow, billed=billed
    )


def _retry_after(chain: list[BaseException]) -> float | None:
    for cause in chain:
        headers = getattr(getattr(cause, "response", None), "headers", None) or {}
        if text := headers.get("retry-after"):
            return _seconds(text)
    return getattr(chain[0], "retry_after", None)


def _seconds(text: str) -> float | None:
    try:
        if text[0].isalpha():
            return max(0, (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds())
        return float(text) if 0 <= float(text) < math.inf else None
    except (ValueError, TypeError):
        return None
