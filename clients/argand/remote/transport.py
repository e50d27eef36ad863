"""Graphs and values to requests, and replies to values."""

import functools
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias

import msgspec

from argand.engine.errors import ArgandError
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import HOST
from argand.engine.runtime.following import Stage
from argand.engine.runtime.spec import Format, Spec
from argand.engine.tensors.graph import Graph
from argand.engine.tensors.interop import result_of
from argand.engine.tensors.value import Value
from argand.progress import RunDisplay, is_watched
from argand.remote.http import Http
from argand.remote.patterns import KnownPatterns
from argand.remote.reaper import Reaper
from argand.wire.errors import UnknownPatternError
from argand.wire.graphs import write_attr, write_nodes
from argand.wire.tensors import read_spec, read_tensor, write_tensor

Document: TypeAlias = dict[str, Any]
Known: TypeAlias = dict[str, tuple[Pattern, Format]]

MOST_PINNED = 4  # a result that lies in its reply keeps at most so many times its size alive

_IDENTITY = Graph(1, (), (0,))
_UNSHOWN = nullcontext()


class _Reply(NamedTuple):
    fields: Document
    known: Known  # the patterns that it may name
    nbytes: int


class RemoteTransport:
    """A resident tensor is a handle."""

    def __init__(self, http: Http) -> None:
        self._http = http
        self._patterns = KnownPatterns()
        self._reaper = Reaper(http)
        weakref.finalize(self, self._reaper.stop).atexit = False

    def run(self, graph: Graph, inputs: Sequence[Value | str]) -> list[Value]:
        return self._run(graph, _nodes(graph), inputs)

    def bind(self, graph: Graph) -> Callable[[Sequence[Value | str]], list[Any]]:
        nodes = _nodes(graph)
        return lambda inputs: [*map(result_of, self._run(graph, nodes, inputs))]

    def _run(self, graph: Graph, nodes: msgspec.Raw, inputs: Sequence[Value | str]) -> list[Value]:
        reply = self._send_graph(graph, nodes, inputs, "outputs")
        outputs = reply.fields["outputs"]
        received = {name: self._read(fields, reply) for name, fields in outputs.items()}
        values: list[Value] = []
        taken: set[Value] = set()
        for number in graph.outputs:
            value = received[str(number)]
            if value in taken:
                value = Value(value.spec, HOST.copy(value.array), value.pattern)
            taken.add(value)
            values.append(value)
        return values

    def keep(self, graph: Graph, inputs: Sequence[Value | str]) -> list[tuple[Spec, str]]:
        reply = self._send_graph(graph, _nodes(graph), inputs, "keep").fields
        handles = {name: self._reaper.own(held) for name, held in reply.get("handles", {}).items()}
        unused = dict(handles)
        return [
            (read_spec(reply["kept"][name]), unused.pop(name))
            if name in unused
            else self.keep(_IDENTITY, [handles[name]])[0]  # asked for twice, so freed twice
            for name in map(str, graph.outputs)
        ]

    def put(self, value: Value, borrowed: bool) -> str:
        self._reaper.flush()  # the upload may need the room
        reply = self._send("/v1/tensors", [value], lambda tensors: tensors[0], keeps=True).fields
        if value.pattern:
            self._patterns.learn(reply["pattern"], value.pattern, value.spec.format)
        return self._reaper.own(reply["handle"])

    def free(self, held: str, wait: bool) -> None:
        self._reaper.drop(held)
        if wait:
            self._reaper.flush()

    def info(self) -> Document:
        self._reaper.flush()
        info: Document = self._http.call("GET", "/v1/info")
        return info

    def close(self) -> None:
        self._reaper.finish()

    def _send_graph(
        self, graph: Graph, nodes: msgspec.Raw, inputs: Sequence[Value | str], wanted: str
    ) -> _Reply:
        request = {"nodes": nodes, wanted: [*map(str, graph.outputs)]}
        if dropped := self._reaper.take():
            request["free"] = dropped
        try:
            reply = self._send(
                "/v1/run",
                inputs,
                lambda tensors: {**request, "inputs": {str(at): t for at, t in enumerate(tensors)}},
                keeps=wanted == "keep",
            )
        except BaseException as error:
            self._reaper.drop(*dropped)
            if isinstance(error, ArgandError) and error.node is not None:
                error.step = int(error.node)
            raise
        self._reaper.freed(dropped)
        for number, name in reply.fields.get("patterns", {}).items():
            value = inputs[int(number)]
            assert isinstance(value, Value) and value.pattern
            reply.known[name] = (value.pattern, value.spec.format)
            self._patterns.learn(name, *reply.known[name])
        return reply

    def _send(
        self,
        path: str,
        inputs: Sequence[Value | str],
        request: Callable[[list[Any]], Document],
        keeps: bool,
    ) -> _Reply:
        """Name the patterns that the server has seen; if it has forgotten one, send them all."""

        def attempt(tensors: list[Any]) -> _Reply:
            known, call = self._patterns.snapshot(), self._http.name_call()
            document = {**request(tensors), "known_patterns": [*known]}
            try:
                with self._display(call) if path == "/v1/run" else _UNSHOWN:
                    answer = self._http.send("POST", path, document, call)
                return _Reply(self._http.document(answer), known, len(answer.body))
            except BaseException:
                if keeps:  # the server may hold tensors whose handles never came
                    self._reaper.drop(self._reaper.own(call))
                raise

        tensors = [self._write(source, by_name=True) for source in inputs]
        try:
            return attempt(tensors)
        except UnknownPatternError:
            named = [t["pattern"] for t in tensors if isinstance(t, dict) and "pattern" in t]
            self._patterns.forget(named)
        return attempt([self._write(source, by_name=False) for source in inputs])

    def _display(self, call: str) -> AbstractContextManager[None]:
        def ask() -> Stage | None:
            try:
                stage = self._http.call("GET", f"/v1/calls/{call}", chore=True)["stage"]
            except ArgandError:  # the call is still on its way, or has just ended
                return None
            return Stage(**stage) if stage else None

        return RunDisplay(ask) if is_watched() else _UNSHOWN

    def _write(self, source: Value | str, by_name: bool) -> Any:
        if isinstance(source, str):
            return {"handle": source}
        if source.spec.weak:
            return write_attr(source.array.item())
        if by_name and source.pattern:
            name = self._patterns.name(source.pattern, source.spec.format)
            if name:
                return {**write_tensor(source, indices=False, padded=True), "pattern": name}
        return write_tensor(source, padded=True)

    def _read(self, fields: Document, reply: _Reply) -> Value:
        name, known = fields.get("pattern"), reply.known
        pattern = known[name][0] if name in known else None
        value = read_tensor(fields, pattern, least_shared=reply.nbytes // MOST_PINNED)
        if name is None:
            return value
        assert value.pattern
        known[name] = (value.pattern, value.spec.format)
        self._patterns.learn(name, *known[name])
        return value


@functools.lru_cache(maxsize=64)
def _nodes(graph: Graph) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(write_nodes(graph)))
