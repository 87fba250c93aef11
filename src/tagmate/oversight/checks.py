"""For `doctor`: whether the installation's limits and prices can be read."""

from tagmate.config.channels import ChannelFiles
from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError
from tagmate.governance.caps import caps_of
from tagmate.runtime.plugins import Registry


async def budgets(registry: Registry) -> list[Check]:
    files = ChannelFiles(registry.settings, registry.schemas)
    try:
        caps = caps_of(None, files.installation.load().budget)
    except ConfigError as error:
        fix = f"Edit it in {registry.settings.data_dir}. No model is asked until then."
        return [Check("Budget", "fail", str(error), fix)]
    limits = ", ".join(f"{cap.amount(cap.limit)} {cap.span}" for cap in caps)
    return [Check("Budget", "ok", f"The installation's limits are {limits}.")]
