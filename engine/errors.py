"""Every error that bad input or the server can cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class ArgandError(Exception):
    """Base of Argand's errors. `code` and `status` are how one travels over HTTP."""

    code = "error"
    status = 422
    node: str | None = None  # id of the request's node at fault
    step: int | None = None  # position of the graph's step at fault


class DecodeError(ArgandError):
    """A body is not valid JSON or msgpack."""

    code = "undecodable"
    status = 400


class UnknownHandleError(ArgandError):
    """A resident tensor is not, or no longer, on the server."""

    code = "unknown_handle"
    status = 404


class LimitError(ArgandError):
    """Something is past a limit of size or memory."""

    code = "too_large"
    status = 413


class MediaTypeError(ArgandError):
    """A body is neither declared as JSON nor as msgpack."""

    code = "unsupported_media_type"
    status = 415


class TensorError(ArgandError, ValueError):
    """A tensor's data or structure is invalid."""

    code = "invalid_tensor"


class GraphError(ArgandError, ValueError):
    """An op is unknown, or does not take these arguments, shapes or types."""

    code = "invalid_graph"


class DeviceError(ArgandError):
    """The device asked for can't be used."""

    code = "device_unavailable"
    status = 503


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name."""
    nearest = get_close_matches(str(name)[:100], list(known), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
