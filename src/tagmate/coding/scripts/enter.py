"""The first program in an agent's sandbox, which has no network.

It listens on the sandbox's own loopback and hands those sockets to Tagmate, which serves them
from outside. Then it becomes the agent.
"""

import _signal  # type: ignore[import-not-found]
import _socket  # The modules that wrap these three take longer to import than all the rest.
import posix
import resource
import sys


def main() -> None:
    line, ports, *command = sys.argv[1:]
    listeners = [_socket.socket() for _ in ports.split(",")]
    for listener, port in zip(listeners, ports.split(","), strict=True):
        listener.bind(("127.0.0.1", int(port)))
        listener.listen(128)
    handles = b"".join(listener.fileno().to_bytes(4, sys.byteorder) for listener in listeners)
    tagmate = _socket.socket(fileno=int(line))
    # This fails if Tagmate died before bubblewrap had tied our life to its.
    tagmate.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, handles)])
    tagmate.close()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    posix.execv(command[0], command)


if __name__ == "__main__":
    main()
