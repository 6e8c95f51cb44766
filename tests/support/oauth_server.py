"""An MCP server behind OAuth 2.1: registration, PKCE, a resource, and rotating refresh tokens."""

import base64
import hashlib
import json
import uuid
from urllib.parse import parse_qsl, urlencode

from tests.support.mcp_server import Server


class ProtectedServer(Server):
    def __init__(self, logic):
        super().__init__(logic)
        self.access_tokens, self.refresh_tokens = set(), set()
        self.grants = []
        self._clients, self._codes = {}, {}

    def challenge(self, headers):
        if headers.get("Authorization", "").removeprefix("Bearer ") in self.access_tokens:
            return None
        metadata = f"{self.origin}/.well-known/oauth-protected-resource"
        return 401, {"WWW-Authenticate": f'Bearer resource_metadata="{metadata}"'}, "{}"

    def route(self, handler, body):
        path, _, query = handler.path.partition("?")
        match path:
            case "/.well-known/oauth-protected-resource":
                return _json({"resource": self.url, "authorization_servers": [self.origin]})
            case "/.well-known/oauth-authorization-server":
                names = ("authorization", "token", "registration", "revocation")
                return _json(
                    {f"{name}_endpoint": f"{self.origin}/{name}" for name in names}
                    | {"issuer": self.origin, "response_types_supported": ["code"]}
                    | {"code_challenge_methods_supported": ["S256"]}
                )
            case "/registration":
                client = json.loads(body) | {"client_id": uuid.uuid4().hex}
                self._clients[client["client_id"]] = client
                return _json(client, 201)
            case "/authorization":
                return self._authorize(dict(parse_qsl(query)))
            case "/token":
                return self._grant(dict(parse_qsl(body.decode())))
            case "/revocation":
                self.refresh_tokens.discard(dict(parse_qsl(body.decode()))["token"])
                return _json({})
        return super().route(handler, body)

    def _authorize(self, asked):
        registered = self._clients[asked["client_id"]]["redirect_uris"]
        if asked["redirect_uri"] not in registered or asked["resource"] != self.url:
            return _json({"error": "invalid_request"}, 400)
        self._codes[code := uuid.uuid4().hex] = asked["code_challenge"]
        reply = urlencode({"code": code, "state": asked["state"]})
        return 302, {"Location": f"{asked['redirect_uri']}?{reply}"}, ""

    def _grant(self, form):
        if form["grant_type"] == "refresh_token":
            valid = form["refresh_token"] in self.refresh_tokens
            self.refresh_tokens.discard(form["refresh_token"])
        else:
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            valid = self._codes.pop(form["code"], None) == proof
        if not valid:
            return _json({"error": "invalid_grant"}, 400)
        self.grants.append(form["grant_type"])
        self.access_tokens.add(access := uuid.uuid4().hex)
        self.refresh_tokens.add(refresh := uuid.uuid4().hex)
        tokens = {"access_token": access, "refresh_token": refresh}
        return _json(tokens | {"token_type": "Bearer", "expires_in": 3600})


def _json(value, status=200):
    return status, {}, json.dumps(value)
