"""Running a real server for a platform, breaking the way to it, and reading its HTML."""

import select
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import suppress
from html.parser import HTMLParser

import pytest


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def run_server(config, command, folder, port):
    """Until the tests end, or for two hours if they are killed. Returns once it listens."""
    with (folder / "output").open("w") as output:
        process = subprocess.Popen(
            ["/usr/bin/timeout", "--kill-after=5", "2h", *command],
            cwd=folder,
            env={"HOME": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    config.add_cleanup(lambda: (process.terminate(), process.wait(30)))
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 5):
            return
        time.sleep(0.05)
    pytest.fail(f"{command[0]} did not start:\n{(folder / 'output').read_text()}")


class Relay(socketserver.ThreadingTCPServer):
    """Passes bytes on to a port. `intercept` may answer the client in the server's stead."""

    request_queue_size = 128

    def __init__(self, target, intercept=lambda data: None):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.target, self.intercept = self.server_address[1], target, intercept
        self.is_down, self._clients = False, set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, client, _):
        self._clients.add(client)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.is_down:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    break
                if source is client and (answer := self.intercept(data)):
                    client.sendall(answer)
                    while client.recv(1 << 16):  # To close with bytes unread would reset it.
                        pass
                    break
                (server if source is client else client).sendall(data)
        self._clients.discard(client)

    def go_down(self):
        self.is_down = True
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.shutdown()
        self.go_down()
        self.server_close()


class Page(HTMLParser):
    """HTML as a person sees it."""

    def __init__(self, html):
        super().__init__()
        self.text, self.code, self._link, self._in_code = "", [], "", False
        self.feed(html)
        self.close()
        self.text = self.text.strip()

    def handle_starttag(self, tag, attrs):
        if tag == "pre":
            self._in_code = True
            self.code.append("")
        elif tag == "a":
            self._link = dict(attrs)["href"]

    def handle_endtag(self, tag):
        self._in_code &= tag != "pre"
        self.text += f" {self._link}" * (tag == "a")

    def handle_data(self, data):
        self.text += data
        if self._in_code:
            self.code[-1] += data
