"""Each channel's workspace: its files, and a sandbox that runs code on them."""

from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services
from tagmate.tools.workspace.documents import Reader
from tagmate.tools.workspace.files import Files, spill
from tagmate.tools.workspace.keeping import erase, sweep
from tagmate.tools.workspace.limits import load_limits
from tagmate.tools.workspace.running import Running
from tagmate.tools.workspace.sandbox import Sandbox


def register(registry: Registry) -> None:
    limits = load_limits(registry.settings)
    files, sandbox = Files(limits, Reader(registry.clean)), Sandbox(registry.settings, limits)
    registry.tool(step="Reading a file", detail="path", read_only=True)(files.read_file)
    registry.tool(step="Listing files", read_only=True, on_demand=True)(files.list_files)
    registry.tool(step="Writing a file", detail="path")(files.write_file)
    registry.tool(step="Sharing a file", detail="path")(files.share_file)
    registry.toolset(Running(sandbox, files).tools)
    registry.result_filter(spill)
    registry.eraser(erase)
    registry.sweeper(sweep)
    registry.doctor(sandbox.check)

    @registry.on_start
    async def start(services: Services) -> None:
        if services.serving:  # The first request needs the answer, which takes a child process.
            services.tasks.start(sandbox.kind(), "choose a sandbox")
