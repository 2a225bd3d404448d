"""What the engine raises."""

import enum


class Fault(enum.Enum):
    """The kind of an Error. The values are those of the C++ API."""

    INVALID_ARGUMENT = 1
    MALFORMED = 2
    NEWER_VERSION = 3
    OUT_OF_RANGE = 4
    DENIED = 5
    REVOKED = 6
    UNREACHABLE = 7
    TIMED_OUT = 8
    CANCELLED = 9
    NO_RESOURCES = 10
    UNSUPPORTED = 11


class Error(Exception):
    """Its text names the cause and the remedy. Some are also one of Python's own exceptions."""

    fault: Fault


class InvalidError(Error, ValueError):
    pass


class OutOfRangeError(Error, IndexError):
    pass


class UnreachableError(Error, ConnectionError):
    pass


class TimedOutError(Error, TimeoutError):
    pass


_CLASSES: dict[Fault, type[Error]] = {
    Fault.INVALID_ARGUMENT: InvalidError,
    Fault.MALFORMED: InvalidError,
    Fault.OUT_OF_RANGE: OutOfRangeError,
    Fault.UNREACHABLE: UnreachableError,
    Fault.TIMED_OUT: TimedOutError,
}


def error_for(fault: Fault | int, message: str) -> Error:
    error = _CLASSES.get(Fault(fault), Error)(message)
    error.fault = Fault(fault)
    return error
