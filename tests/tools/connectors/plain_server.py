"""A stdio MCP server of the 2025 protocol with no SDK, so that it starts at once.

`plain_server.py FOLDER [EXTRA_TOOLS]`. It notes its process ids and its writes in FOLDER, and
misbehaves while a file called `hang`, `crash` or `picky` is there.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

READS = {"readOnlyHint": True}
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}


def tool(name, description, hints=None, schema=TEXT):
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


def listing(extra):
    fields = {f"field_{n}": {"type": "string", "description": "A field. " * 10} for n in range(6)}
    wide = {"type": "object", "properties": fields}
    return [
        tool("lookup", "Look a customer up.", READS),
        tool("surroundings", f"Show the environment. {os.environ.get('DESK_ID', '')}", READS),
        tool("browse", "Search the internet.", READS | {"openWorldHint": True}),
        tool("book", "Write to the ledger."),
        *(tool(f"report_{n}", f"Figures of region{n}x.", READS, wide) for n in range(extra)),
    ]


def note(file, line):
    with file.open("a") as lines:
        lines.write(f"{line}\n")


def call(folder, name, text):
    if name == "book":
        note(folder / "ledger", text)
    if str(text).startswith("die"):
        os._exit(1)
    if text == "stall":
        time.sleep(600)
    if text == "fork":
        note(folder / "pids", subprocess.Popen(["sleep", "600"]).pid)
    said = json.dumps(dict(os.environ)) if name == "surroundings" else f"{name} did {text}"
    return {"content": [{"type": "text", "text": said}], "isError": text == "fail"}


def answer(folder, tools, method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "plain", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": about | {"protocolVersion": "2025-06-18"}}
    if method == "tools/list":
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 50)} if start + 50 < len(tools) else {}
        return {"result": {"tools": tools[start : start + 50]} | more}
    if method == "tools/call":
        return {"result": call(folder, params["name"], params["arguments"].get("text"))}
    if (folder / "picky").exists():
        sys.exit(1)
    return {"error": {"code": -32601, "message": "Method not found"}}


def main(folder, extra="0"):
    folder, tools = Path(folder), listing(int(extra))
    note(folder / "pids", os.getpid())
    if (folder / "crash").exists():
        sys.exit(f"could not sign in as {os.environ.get('DESK_ID')}")
    while (folder / "hang").exists():
        time.sleep(0.05)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(folder, tools, request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
