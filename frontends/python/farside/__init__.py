"""Read, write and update the memory of another process. See docs/python.md."""

from farside import _core
from farside._core import (
    AtomicOp,
    Completion,
    Engine,
    Event,
    EventKind,
    LocalPages,
    Path,
    Peer,
    Pool,
    Protocol,
    Region,
    RemotePages,
    RemoteRegion,
    Rights,
    Signal,
    Stream,
    Strides,
)
from farside._errors import Error, Fault

__version__ = _core.VERSION
__all__ = [
    "AtomicOp",
    "Completion",
    "Engine",
    "Error",
    "Event",
    "EventKind",
    "Fault",
    "LocalPages",
    "Path",
    "Peer",
    "Pool",
    "Protocol",
    "Region",
    "RemotePages",
    "RemoteRegion",
    "Rights",
    "Signal",
    "Stream",
    "Strides",
    "__version__",
]
