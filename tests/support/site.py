"""A web site on loopback: a package index, an npm registry, git over HTTP, and an echo."""

import base64
import io
import json
import subprocess
import tarfile
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

ADDRESS = "127.0.0.2"  # A sandbox keeps 127.0.0.1 for its own servers.
NAMES = ("one.test", "two.test", "api.one.test")
WHEEL = "kitetail-1.0-py3-none-any.whl"
MEBIBYTE = bytes(range(256)) * 4096


def wheel():
    facts = {
        "METADATA": "Metadata-Version: 2.1\nName: kitetail\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("kitetail.py", "print('the tail is on')")
        for name, text in facts.items():
            archive.writestr(f"kitetail-1.0.dist-info/{name}", text)
    return data.getvalue()


def tarball():
    manifest = json.dumps({"name": "kitetail", "version": "1.0.0"}).encode()
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(manifest)
        archive.addfile(entry, io.BytesIO(manifest))
    return data.getvalue()


def read_body(handler):
    if "transfer-encoding" not in handler.headers:
        return handler.rfile.read(int(handler.headers.get("content-length", 0)))
    body = b""
    while size := int(handler.rfile.readline(), 16):
        body += handler.rfile.read(size + 2)[:-2]
    handler.rfile.readline()
    return body


class Site(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, context=None, *, address=ADDRESS, repositories=None, password=None):
        super().__init__((address, 0), Handler)
        self.port = self.server_port
        self.context = context
        self.repositories = repositories
        self.password = password  # for git
        self.heard = []  # each request, whole
        self.connections = 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def url(self, name="one.test"):
        return f"http{'s' * bool(self.context)}://{name}:{self.port}"

    def close(self):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        self.connections += 1
        with suppress(OSError):
            if self.context:
                request = self.context.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.body = read_body(self)
        whole = f"{self.requestline}\n{self.headers}{self.body[:1000].decode('latin-1')}"
        self.server.heard.append(whole)
        match urlsplit(self.path).path.split("/")[1:]:
            case ["simple", "kitetail", ""]:
                self.reply(f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(), "text/html")
            case [name] if name == WHEEL:
                self.reply(wheel())
            case ["npm", "kitetail"]:
                dist = {"tarball": f"https://{self.headers['host']}/npm/kitetail.tgz"}
                versions = {"1.0.0": {"name": "kitetail", "version": "1.0.0", "dist": dist}}
                self.reply(json.dumps({"name": "kitetail", "versions": versions}).encode())
            case ["npm", "kitetail.tgz"]:
                self.reply(tarball())
            case ["git", *_]:
                self.serve_git()
            case ["mebibytes", count]:
                self.begin(200, {"content-length": int(count) << 20})
                for _ in range(int(count)):
                    self.wfile.write(MEBIBYTE)
            case ["size"]:
                self.reply(b"%d" % len(self.body))
            case ["to", host]:
                self.begin(302, {"location": f"https://{host}/echo", "content-length": 0})
            case ["upgrade"]:
                self.begin(101, {"connection": "upgrade", "upgrade": "shout"})
                self.wfile.write(self.rfile.readline().upper())
                self.close_connection = True
            case _:  # A byte at a time, as a secret in it may be cut anywhere.
                key = self.headers.get("x-key", "")
                self.begin(200, {"transfer-encoding": "chunked", "x-key": key})
                for byte in whole.encode("latin-1"):
                    self.wfile.write(b"1\r\n%c\r\n" % byte)
                self.wfile.write(b"0\r\n\r\n")

    def do_GET(self):
        self.do_POST()

    def serve_git(self):
        login = base64.b64decode(self.headers.get("authorization", "").removeprefix("Basic "))
        if self.server.password not in (None, login.decode().partition(":")[2]):
            self.begin(401, {"www-authenticate": 'Basic realm="git"', "content-length": 0})
            return
        url = urlsplit(self.path)
        env = {
            "GIT_PROJECT_ROOT": str(self.server.repositories),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": url.path.removeprefix("/git"),
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("content-encoding", ""),
            "REMOTE_USER": "test",
        }
        answer = subprocess.check_output(["git", "http-backend"], input=self.body, env=env)
        head, _, body = answer.partition(b"\r\n\r\n")
        self.reply(body, head.decode().partition("Content-Type: ")[2].partition("\r")[0])

    def reply(self, body, kind="application/json"):
        self.begin(200, {"content-type": kind, "content-length": len(body)})
        self.wfile.write(body)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
