"""Ask an installed `tagmate` a question, from an empty home, and insist on the answer."""

import asyncio
import os
import subprocess
import sys
import tempfile

from aiohttp import web

from bench.slackrig.model import Model


async def check(
    home: str, command: str, question: str = "Status of REQ-7?", answer: str = "ANS-7"
) -> None:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", Model(chunks=4).complete)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    env = {
        "PATH": os.defpath,
        "HOME": home,
        "TAGMATE_EMBEDDINGS": "off",
        "LLM_MODEL": "openai/gpt-4o",
        "OPENAI_API_KEY": "sk-test",
        "OPENAI_BASE_URL": f"http://127.0.0.1:{runner.addresses[0][1]}/v1",
    }
    try:
        asked = await asyncio.to_thread(
            subprocess.run,
            [command, "ask", question],
            env=env,
            cwd=home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
    finally:
        await runner.cleanup()
    if asked.returncode or answer not in asked.stdout:
        sys.exit(
            f"{command} gave no answer (exit {asked.returncode}):\n{asked.stdout}{asked.stderr}"
        )
    print(f"{command} answered: {asked.stdout.strip()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(check(folder, *sys.argv[1:]))
