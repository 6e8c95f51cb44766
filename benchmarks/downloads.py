"""Downloads from a sandbox through the hub's proxy, beside the same curl with no proxy."""

import ssl
import statistics
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig import KITELINE, row

ADDRESS = "127.0.0.2"
PIECE = bytes(1_000_000)


class Handler(BaseHTTPRequestHandler):
    """`/N` is N megabytes."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        count = int(self.path[1:].partition("?")[0])
        self.send_response(200)
        self.send_header("content-length", count * len(PIECE))
        self.end_headers()
        with suppress(OSError):
            for _ in range(count):
                self.wfile.write(PIECE)


def serve(rig):
    certificate, key = rig.home / "server.pem", rig.home / "server.key"
    making = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=bench"]
    rig.run(
        [*making, "-addext", f"subjectAltName=IP:{ADDRESS}", "-out", certificate, "-keyout", key]
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ThreadingHTTPServer((ADDRESS, 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rig.env["SSL_CERT_FILE"] = str(certificate)
    return f"https://{ADDRESS}:{server.server_port}"


def peak(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def downloads(rig):
    url = serve(rig)
    rig.configure(f'hosts = ["{ADDRESS}"]')

    def seconds(arguments, rounds):
        """As curl counts them, in the sandbox and outside."""
        curl = f"curl -sf -o /dev/null -w '%{{time_total}}\\n' {arguments}"
        ways = [KITELINE, "run", "--agent=shell", "--allow=bash", curl], ["bash", "-c", curl]
        times = [
            [statistics.mean(map(float, rig.run(way).split())) for way in ways]
            for _ in range(rounds)
        ]
        return [statistics.median(way) for way in zip(*times, strict=True)]

    for manner in ("", ", to a host that gets a secret"):
        if manner:
            store = [KITELINE, "secrets", "set", "KEY", "--value-stdin", "--host", ADDRESS]
            rig.start(store, stdin=subprocess.PIPE).communicate(b"a-value-to-look-for")
        for work, options in (("", "-H 'Connection: close'"), (" on one connection", "")):
            proxied, direct = seconds(f"{options} '{url}/0?[1-200]'", 3)
            figure, beside = f"{1000 * proxied:.2f} ms", f"direct {1000 * direct:.2f} ms"
            row(f"A small request{work}{manner}", figure, beside, "", None)
        processes = rig.processes("kiteline.hub") + rig.processes("kiteline.runner")
        before = sum(map(peak, processes))
        for size, rounds in ((1000, 3), (10_000, 1)):
            proxied, direct = seconds(f"{url}/{size}", rounds)
            growth = sum(map(peak, processes)) - before
            figure = f"{size / proxied:,.0f} MB/s, {direct / proxied:.2f} x direct"
            figure += f"; peak memory +{growth:.0f} MB"
            beside = f"direct {size / direct:,.0f} MB/s"
            row(f"{size // 1000} GB over HTTPS{manner}", figure, beside, "flat memory", growth < 10)


SECTIONS = (downloads,)
