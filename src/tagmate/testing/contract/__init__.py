"""What every platform must do, as tests. Subclass `Contract`, and give it a `driver` fixture.

It needs pytest and pytest-asyncio, with `asyncio_mode = "auto"`.
"""

import pytest

pytest.register_assert_rewrite(__name__)

from tagmate.testing.contract.controls import Controls  # noqa: E402
from tagmate.testing.contract.recovery import Recovery  # noqa: E402
from tagmate.testing.contract.talk import Talk  # noqa: E402


class Contract(Talk, Controls, Recovery):
    pass
