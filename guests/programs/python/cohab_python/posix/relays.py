"""Copying between a child's pipe and a file, since a launch takes streams and not descriptors."""

from wit_world.imports import guests
from wit_world.imports.poll import Pollable
from wit_world.imports.streams import InputStream, OutputStream

from cohab_python import waiting
from cohab_python.posix import descriptors
from cohab_python.posix.channels import Channel, Reader, Writer

_CHUNK = 1 << 16


class Relay:
    def __init__(self, source: Channel, sink: Channel, pipe: Reader | Writer) -> None:
        self._source = source.share()
        self._sink = sink.share()
        self._pipe = pipe
        self._unsent = memoryview(b"")
        pipe.blocking = False
        waiting.chores.append(self)

    def subscribe(self) -> Pollable:
        return self._pipe.stream.subscribe()

    def step(self) -> bool:
        if self not in waiting.chores:
            return False
        try:
            self._unsent = self._unsent or memoryview(self._source.read(_CHUNK))
            if self._unsent:
                self._unsent = self._unsent[self._sink.write(self._unsent) :]
                return True
        except BlockingIOError:
            return False
        except BrokenPipeError:
            pass
        except OSError:
            self._end()
            raise
        self._end()
        return False

    def finish(self) -> None:
        """Copies what an ended child left in its pipe."""
        while self._pipe is self._source and self.step():
            pass
        if self in waiting.chores:
            self._end()

    def _end(self) -> None:
        waiting.chores.remove(self)
        self._source.unshare()
        self._sink.unshare()


def input_from(source: Channel, relays: list[Relay]) -> InputStream:
    if isinstance(source, Reader):
        return guests.duplicate_input(source.stream)
    reader, writer = descriptors.open_pipe()
    relays.append(Relay(source, writer, writer))
    stream = guests.duplicate_input(reader.stream)
    reader.close()
    relays[-1].step()
    return stream


def output_to(sink: Channel, relays: list[Relay]) -> OutputStream:
    if isinstance(sink, Writer):
        return guests.duplicate_output(sink.stream)
    reader, writer = descriptors.open_pipe()
    relays.append(Relay(reader, sink, reader))
    stream = guests.duplicate_output(writer.stream)
    writer.close()
    return stream
