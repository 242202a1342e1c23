"""An HTTP server whose every request does a fixed amount of arithmetic, and whatever else its flags ask for."""

import argparse
import asyncio
import os

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("port", type=int)
parser.add_argument("iterations", type=int)
parser.add_argument("--rare", type=int, default=0, help="further iterations for GET /rare")
parser.add_argument("--deferred", type=int, default=0, help="further iterations, done by a timer every 200 ms")
parser.add_argument("--write", type=int, default=0, help="KiB written to a file")
parser.add_argument("--sync", type=int, default=0, help="times that this is written and synced")
options = parser.parse_args()
owed = 0


def work(count: int) -> int:
    state = 1
    for _ in range(count):
        state = (state * 1103515245 + 12345) & 0xFFFFFFFF
    return state


def write() -> None:
    for _ in range(max(options.sync, 1)):
        os.write(log, bytes(options.write << 10))
        if options.sync:
            os.fsync(log)


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        global owed
        work(options.iterations + (options.rare if data.startswith(b"GET /rare") else 0))
        owed += options.deferred
        if options.write:
            write()
        self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")


async def serve() -> None:
    global owed
    await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", options.port)
    while True:
        await asyncio.sleep(0.2)
        work(owed)
        owed = 0


log = os.open("log", os.O_WRONLY | os.O_CREAT) if options.write else -1
asyncio.run(serve())
