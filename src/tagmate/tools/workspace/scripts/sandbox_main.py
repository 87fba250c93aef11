"""The first program in bubblewrap: sets the kernel's caps, then runs the code on its input."""

import os
import resource
import site
import sys

SCRIPT = "/tmp/main"


def limit(memory: int, file_size: int, processes: int) -> None:
    caps = {
        resource.RLIMIT_DATA: memory,
        resource.RLIMIT_AS: memory + (4 << 30),  # Threads reserve far more than they use.
        resource.RLIMIT_FSIZE: file_size,
        resource.RLIMIT_NPROC: processes * 2,  # The watcher acts first, and says why.
        resource.RLIMIT_NOFILE: 256,
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_MSGQUEUE: 0,
    }
    for which, cap in caps.items():
        hard = resource.getrlimit(which)[1]
        resource.setrlimit(which, (cap if hard < 0 else min(cap, hard),) * 2)
    os.nice(10)


def run_python(source: bytes, path: str) -> None:
    """As in a notebook, a final expression is printed and charts left open are shown."""
    import _ast  # `ast` itself takes several milliseconds to import.

    site.setquit()
    sys.argv, sys.path[0] = [path], ""
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = path
    try:
        module = compile(source, path, "exec", _ast.PyCF_ONLY_AST)
        assert isinstance(module, _ast.Module)
        last = module.body.pop() if module.body and type(module.body[-1]) is _ast.Expr else None
        exec(compile(module, path, "exec"), vars(main))
        if last:
            eval(compile(_ast.Interactive([last]), path, "single"), vars(main))
        if charts := sys.modules.get("sandbox_charts"):
            charts.show(unsaved_only=True)
    except Exception as error:
        import traceback

        traceback.print_exception(type(error), error, error.__traceback__.tb_next)  # type: ignore[union-attr]
        sys.exit(1)


def main() -> None:
    language, *caps = sys.argv[1:]
    limit(*map(int, caps))
    # This fails if Tagmate died before bubblewrap had tied our life to its.
    os.write(1, b"\n")
    source = sys.stdin.buffer.read()
    path = f"{SCRIPT}.{'py' if language == 'python' else 'sh'}"
    with open(path, "wb") as script:  # noqa: PTH123 (pathlib is slow to import)
        script.write(source)
    if language == "python":
        run_python(source, path)
    else:
        run_shell(path)


def run_shell(path: str) -> None:
    import _signal  # type: ignore[import-not-found]

    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    shell = "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"
    os.execv(shell, [shell, path])


if __name__ == "__main__":
    main()
