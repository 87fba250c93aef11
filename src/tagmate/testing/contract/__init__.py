"""What every platform must do, as tests. Subclass `Contract`, and give it a `driver` fixture.

It needs pytest and pytest-asyncio, with `asyncio_mode = "auto"`.
"""

import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{p}" for p in ("base", "controls", "recovery", "talk"))
)

from tagmate.testing.contract.controls import Controls  # noqa: E402
from tagmate.testing.contract.recovery import Recovery  # noqa: E402
from tagmate.testing.contract.talk import Talk  # noqa: E402


class Contract(Talk, Controls, Recovery):
    pass
