"""The embedding process. It is run by its path and imports nothing of Tagmate's.

Its argument is a JSON object. It writes JSON lines: `progress`, then `ready` or `error`, and then
an answer for each line that it reads. It ends when its input does.
"""

import base64
import io
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
_MOST_TOKENS = 256
_TOKENS_AT_ONCE = 512  # Larger batches are no faster, and take more memory.


def say(**message: object) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def graph_in(folder: Path) -> Path | None:
    whole = (folder / "tokenizer.json").is_file()
    return next((folder / name for name in GRAPHS if whole and (folder / name).is_file()), None)


def fetch(repository: str, cache: str | None, download: bool) -> Path:
    """A model that is already here is used as it is, without asking the hub."""
    import huggingface_hub as hub
    from huggingface_hub.utils import tqdm  # type: ignore[attr-defined]

    class Reporting(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            options |= {"file": io.StringIO(), "disable": False}
            super().__init__(*args, **options)  # type: ignore[no-untyped-call]

        def display(self, *_: Any, **__: Any) -> None:
            say(progress=[int(self.n), int(self.total or 0)])

    # The tokenizer is fetched last, so it marks a complete download.
    known = hub.try_to_load_from_cache(repository, "tokenizer.json", cache)
    if isinstance(known, str) and graph_in(Path(known).parent):
        return Path(known).parent
    if not download:
        raise FileNotFoundError("it has not been downloaded yet")
    say(progress=[0, 0])
    info = hub.model_info(repository, timeout=20)
    files = {file.rfilename for file in info.siblings or ()}
    if not (graphs := [name for name in GRAPHS if name in files]):
        raise FileNotFoundError("it has no ONNX file")
    hub.hf_hub_download(repository, graphs[0], tqdm_class=Reporting, cache_dir=cache)
    if _POOLING in files:
        hub.hf_hub_download(repository, _POOLING, cache_dir=cache)
    return Path(hub.hf_hub_download(repository, "tokenizer.json", cache_dir=cache)).parent


class Model:
    def __init__(self, folder: Path) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        if not (graph := graph_in(folder)):
            raise FileNotFoundError("the folder needs tokenizer.json and model.onnx")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        pooling = (
            json.loads((folder / _POOLING).read_text()) if (folder / _POOLING).exists() else {}
        )
        self._first_token = pooling.get("pooling_mode_cls_token", False)

    def embed(self, texts: list[str]) -> bytes:
        import numpy as np

        tokens = [self._tokenizer.encode(text).ids or [0] for text in texts]
        waiting = sorted(range(len(texts)), key=lambda n: -len(tokens[n]))  # Little padding.
        found: dict[int, Any] = {}
        while waiting:
            count = _TOKENS_AT_ONCE // len(tokens[waiting[0]])
            batch, waiting = waiting[:count], waiting[count:]
            found |= dict(zip(batch, self._run([tokens[n] for n in batch]), strict=True))
        return np.array([found[n] for n in range(len(texts))], np.float32).tobytes()

    def _run(self, batch: list[list[int]]) -> Any:
        import numpy as np

        ids, mask, types = np.zeros((3, len(batch), len(batch[0])), np.int64)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
        offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        inputs = {wanted.name: offered[wanted.name] for wanted in self._session.get_inputs()}
        states = self._session.run(None, inputs)[0]
        if states.ndim == 2:
            return states
        return states[:, 0] if self._first_token else (states * mask[..., None]).sum(1)


def yield_to_others() -> None:
    if sys.platform == "linux":  # Elsewhere a priority is the whole process's.
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 10)


def main() -> None:
    asked = json.loads(sys.argv[1])
    try:
        model = Model(Path(asked["folder"]) if "folder" in asked else fetch(**asked))
    except Exception as error:
        say(error=str(error).strip().partition("\n")[0][:200] or type(error).__name__)
        return

    def answer(request: dict[str, Any]) -> None:
        try:
            say(id=request["id"], vectors=base64.b64encode(model.embed(request["texts"])).decode())
        except Exception as error:
            say(id=request["id"], error=type(error).__name__)

    say(ready=True)
    batches = ThreadPoolExecutor(4, initializer=yield_to_others)
    for line in sys.stdin.buffer:
        if (request := json.loads(line))["urgent"]:
            answer(request)
        else:
            batches.submit(answer, request)
    os._exit(0)


if __name__ == "__main__":
    main()
