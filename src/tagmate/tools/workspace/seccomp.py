"""A filter for the system calls that would get around a namespace or a cap."""

import errno
import platform
import socket
import struct

# Numbers on x86-64, then on ARM64.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_SOCKET = (41, 198)
_REFUSED = {
    # Memory that belongs to no process.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    # The host's keyrings.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # Taking over the process that ends the sandbox when we die.
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),
    # Large parts of the kernel that analysis never needs.
    "bpf": (321, 280),
    "io_uring_setup": (425, 425),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
}
_FALLOCATE = (285, 47)  # It fills a disk in one call. libc falls back on writing.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _FAIL, _X32 = 0x7FFF0000, 0x00050000, 0x40000000


def program() -> bytes | None:
    """Classic BPF, or None on a processor whose numbers are not listed."""
    if platform.machine() not in _MACHINES:
        return None
    column, architecture = _MACHINES[platform.machine()]
    refuse = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), refuse]
    steps += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32), refuse]
    for numbers in _REFUSED.values():
        steps += [(_IF_EQUAL, 0, 1, numbers[column]), refuse]
    steps += [(_IF_EQUAL, 0, 1, _FALLOCATE[column]), (_RETURN, 0, 0, _FAIL | errno.EOPNOTSUPP)]
    # Some socket families, such as a virtual machine's line to its host, ignore namespaces.
    allow = (_RETURN, 0, 0, _ALLOW)
    steps += [(_IF_EQUAL, 1, 0, _SOCKET[column]), allow, (_LOAD, 0, 0, 16)]
    for family in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6):
        steps += [(_IF_EQUAL, 0, 1, int(family)), allow]
    return b"".join(struct.pack("HBBI", *step) for step in (*steps, refuse))
