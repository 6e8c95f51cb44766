"""The subscription services of Anthropic, OpenAI, Moonshot and Google, behind an HTTP proxy.

It answers every CONNECT itself, under the tests' CA, and passes model calls to the scripted model.
Like the real services, it takes each refresh token once and refuses an expired access token.
"""

import base64
import hashlib
import http.client
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from tests.support.model import KEY
from tests.support.site import read_body

CODE = "pasted-code"  # what the vendor's page would give the user to paste
EMAIL = "user@example.com"
ACCOUNT = "7b1f0c52-3c1e-4a55-9d0e-5a6f1b2c3d4e"
VERIFIER = "device-verifier"
CLAUDE_SCOPE = "user:profile user:inference user:sessions:claude_code user:mcp_servers"

TOKEN_URLS = (
    "platform.claude.com/v1/oauth/token",
    "auth.openai.com/oauth/token",
    "auth.kimi.com/api/oauth/token",
    "oauth2.googleapis.com/token",
)
MODEL_URLS = {
    "api.anthropic.com/v1/messages": "/v1/messages",
    "chatgpt.com/backend-api/codex/responses": "/v1/responses",
    "api.kimi.com/coding/v1/chat/completions": "/v1/chat/completions",
    "cloudcode-pa.googleapis.com/v1internal:generateContent": "/v1beta/models/m:generateContent",
    "cloudcode-pa.googleapis.com/v1internal:streamGenerateContent": (
        "/v1beta/models/m:streamGenerateContent"
    ),
}
PUBLIC = {
    "auth.openai.com/api/accounts/deviceauth/usercode": {
        "device_auth_id": "device",
        "user_code": "ABCD-1234",
        "interval": "1",
    },
    "auth.openai.com/api/accounts/deviceauth/token": {
        "authorization_code": CODE,
        "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest())
        .decode()
        .rstrip("="),
        "code_verifier": VERIFIER,
    },
    "auth.kimi.com/api/oauth/device_authorization": {
        "device_code": CODE,
        "user_code": "ABCD-1234",
        "verification_uri_complete": "https://www.kimi.com/code/authorize_device",
        "interval": 1,
    },
}
PRIVATE = {
    "api.github.com/user": {"login": "tester"},
    "api.anthropic.com/api/oauth/profile": {
        "account": {"uuid": ACCOUNT, "email": EMAIL},
        "organization": {"uuid": ACCOUNT, "organization_type": "claude_max"},
    },
    "api.anthropic.com/api/oauth/claude_cli/roles": {"organization_role": "admin"},
    "chatgpt.com/backend-api/wham/accounts/check": {
        "accounts": [
            {
                "id": ACCOUNT,
                "workspace_backend_origin": "https://chatgpt.com",
                "account_routing_override": "NO_CONSTRAINT",
            }
        ]
    },
    "api.kimi.com/coding/v1/models": {
        "data": [{"id": "kimi-for-coding", "limit": {"context": 262_144}}]
    },
    "oauth2.googleapis.com/tokeninfo": {"expires_in": 3600, "scope": "email"},
    "www.googleapis.com/oauth2/v2/userinfo": {"email": EMAIL},
    "cloudcode-pa.googleapis.com/v1internal:loadCodeAssist": {
        "currentTier": {"id": "standard-tier"},
        "cloudaicompanionProject": "project",
    },
    "cloudcode-pa.googleapis.com/v1internal:listExperiments": {},
    "cloudcode-pa.googleapis.com/v1internal:retrieveUserQuota": {},
}


class Vendor(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, model, authority):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.model = model
        self.lifetime = 86_400  # of the access tokens that are issued from now on, in seconds
        self.delay = 0  # before a refresh is answered, so that two of them can overlap
        self.hosts = []
        self.calls = []  # (method, host and path, status)
        self.refreshed = []  # the refresh tokens that were accepted
        self.reused = []  # those that were offered again, and refused
        self.access_tokens = {}  # each with the time at which it expires
        self.refresh_tokens = set()
        self._lock = threading.Lock()
        self.authority = authority
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Agents exit with their tunnels open."""

    def expire(self):
        """Ends every access token early, which an agent learns only from a 401."""
        self.access_tokens = dict.fromkeys(self.access_tokens, 0)

    def grant(self, host, form):
        with self._lock:
            if form.get("grant_type") == "refresh_token":
                token = form.get("refresh_token")
                if token not in self.refresh_tokens:
                    if token in self.refreshed:
                        self.reused.append(token)
                    return 400, {"error": "invalid_grant"}
                if host != "oauth2.googleapis.com":  # Google alone does not rotate them.
                    self.refresh_tokens.remove(token)
                self.refreshed.append(token)
            elif form.get("code", form.get("device_code")) != CODE:
                return 400, {"error": "invalid_grant"}
            return 200, self._issue(host)

    def _issue(self, host):
        expires = time.time() + self.lifetime
        access, refresh = f"access-{secrets.token_hex()}", f"refresh-{secrets.token_hex()}"
        extra = {}
        if host == "auth.openai.com":  # Codex reads the expiry and the account from the token.
            account = {"chatgpt_account_id": ACCOUNT, "chatgpt_plan_type": "plus"}
            claims = {"exp": int(expires), "email": EMAIL, "https://api.openai.com/auth": account}
            parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, access))
            access = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
            extra = {"id_token": access}
        elif host == "platform.claude.com":
            access = f"sk-ant-oat01-{access}"
            extra = {"scope": CLAUDE_SCOPE}
        self.access_tokens[access] = expires
        self.refresh_tokens.add(refresh)
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        return tokens | {"expires_in": self.lifetime} | extra


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    host = None  # the far end of the tunnel

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.host = self.path.rpartition(":")[0]
        self.server.hosts.append(self.host)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        context = self.server.authority.context(self.host)
        self.request = context.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def finish(self):
        super().finish()
        self.request.close()  # The server knows only the socket that TLS replaced.

    def do_POST(self):
        body = read_body(self)
        self.url = f"{self.host or ''}{self.path.partition('?')[0]}"
        url = self.url.replace(".kimi.ai/", ".kimi.com/")  # Its two regions have the same API.
        token = self.headers.get("authorization", "").partition(" ")[2]
        if url in TOKEN_URLS:
            form = json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode()))
            answer = self.server.grant(self.host, form)
            time.sleep(self.server.delay if "refresh_token" in form else 0)
            self.reply(*answer)
        elif url in PUBLIC:
            self.reply(200, PUBLIC[url])
        elif url not in PRIVATE and url not in MODEL_URLS:
            self.reply(404, {"error": {"type": "not_found_error", "message": "Not found"}})
        elif self.server.access_tokens.get(token, 0) < time.time():
            error = {"type": "authentication_error", "code": 401, "message": "Token has expired."}
            self.reply(401, {"type": "error", "error": error})
        elif url in PRIVATE:
            self.reply(200, PRIVATE[url])
        elif "upgrade" in self.headers:  # Codex tries a WebSocket, and on this status gives it up.
            self.reply(426, {})
        elif "content-encoding" in self.headers:  # The standard library has no zstd.
            self.reply(400, {"error": {"message": "Set enable_request_compression = false."}})
        else:
            self.ask_model(MODEL_URLS[url], body)

    def do_GET(self):
        self.do_POST()

    def ask_model(self, path, body):
        wrapped = "v1internal" in self.url  # Code Assist puts Gemini's API in an envelope.
        if wrapped:
            body = json.dumps(json.loads(body)["request"])
        headers = {"authorization": f"Bearer {KEY}", "x-api-key": KEY, "x-goog-api-key": KEY}
        if version := self.headers["anthropic-version"]:
            headers["anthropic-version"] = version
        model = http.client.HTTPConnection("127.0.0.1", self.server.model.server_port)
        try:
            model.request("POST", path, body, headers)
            answer = model.getresponse()
            kind = answer.headers["content-type"]
            self.begin(answer.status, {"content-type": kind, "transfer-encoding": "chunked"})
            for line in answer:
                head, brace, rest = line.rstrip().partition(b"{")
                data = b'%s{"response": {%s}\n' % (head, rest) if wrapped and brace else line
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            model.close()

    def reply(self, status, document):
        data = json.dumps(document).encode()
        self.begin(status, {"content-type": "application/json", "content-length": len(data)})
        self.wfile.write(data)

    def begin(self, status, headers):
        self.server.calls.append((self.command, self.url, status))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
