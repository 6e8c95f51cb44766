"""`/v1`: the models that have a price, for those who have an account's key."""

from aiohttp import web
from msgspec.structs import replace

from kiteline.access import tokens
from kiteline.accounts import registry, till
from kiteline.accounts.refusals import Refused, Why
from kiteline.accounts.tables import accounts
from kiteline.accounts.till import Payer, Till
from kiteline.accounts.works import AccountWorks
from kiteline.config import Config, ConfigFile, Model
from kiteline.egress import calls, forwarding
from kiteline.egress.calls import ModelCall
from kiteline.egress.forwarding import Forwarder, Tab
from kiteline.egress.providers import BEARER, PROVIDERS, Credential
from kiteline.kernel.errors import Code, KitelineError
from kiteline.store.database import Row, Store

_CALLS = ("chat/completions", "responses", "messages", "messages/count_tokens")
# The rest would choose, or tell of, the operator's organisation at the provider.
_SENT = ("accept", "user-agent", "anthropic-version", "anthropic-beta")
_RETURNED = ("content-type", "retry-after", "request-id", "x-request-id", "x-should-retry")


class ModelDoor:
    def __init__(
        self,
        store: Store,
        config: ConfigFile,
        works: AccountWorks,
        till: Till,
        forwarder: Forwarder,
    ) -> None:
        self._store = store
        self._config = config
        self._works = works
        self._till = till
        self._forwarder = forwarder

    async def serve(self, request: web.Request) -> web.StreamResponse:
        path, config = request.match_info["call"], self._config.last_good()
        try:
            account = await self._authenticate(request, config)
            if request.method == "POST" and path in _CALLS:
                return await self._call(request, path, account, config)
            if request.method == "GET" and path == "models":
                return web.json_response(_listing(config.models))
            if request.method == "GET" and (name := path.removeprefix("models/")) != path:
                return web.json_response(_described(name, till.price_of(config, name)))
            remedy = f"There are: models, {', '.join(_CALLS)}."
            raise KitelineError(Code.NOT_FOUND, "There is no such call.", remedy)
        except KitelineError as error:
            return forwarding.refusal(error)

    async def _authenticate(self, request: web.Request, config: Config) -> Row:
        if not config.accounts.enabled:
            raise Refused(Why.ACCOUNTS_OFF)
        digest = tokens.digest(forwarding.key_of(request))
        account = await self._store.read(lambda tx: tx.find(accounts, key_digest=digest))
        if account is None or account.disabled or not account.key_enabled:
            message = "The API key is missing, wrong or disabled."
            raise KitelineError(Code.UNAUTHORIZED, message, "Use the one in your account.")
        return account

    async def _call(
        self, request: web.Request, path: str, account: Row, config: Config
    ) -> web.StreamResponse:
        if is_free := calls.is_free("POST", path):
            await self._till.require_credit(registry.paying_for(account), config)
        try:
            body = await request.clone(client_max_size=forwarding.MAX_REQUEST).read()
        except (ConnectionError, web.RequestPayloadError):
            raise KitelineError(
                Code.BAD_PARAMS, "The request is cut off.", "Send it again."
            ) from None
        call = ModelCall(path, body)
        model = till.price_of(config, call.model)
        credential = await self._works.credential_for(model)
        if is_free:
            return await self._forward(request, path, model, credential, Tab(body), [])
        payer = Payer(account.person, registry.paying_for(account))
        bill = await self._till.open_tab(payer, call, body, model.provider, config)
        try:
            if request.transport is None:  # They left while it waited.
                return web.Response(status=408)
            told = [("x-kiteline-max-output", str(bill.cut_to))] if bill.cut_to else []
            return await self._forward(request, path, model, credential, bill, told)
        finally:
            bill.settle()

    async def _forward(
        self,
        request: web.Request,
        path: str,
        model: Model,
        credential: Credential,
        tab: Tab,
        told: list[tuple[str, str]],
    ) -> web.StreamResponse:
        headers = [(name, request.headers[name]) for name in _SENT if name in request.headers]
        headers.append(("content-type", "application/json"))
        if not path.startswith("messages") and credential.header != BEARER:
            credential = replace(credential, header=BEARER)
        path = PROVIDERS[model.provider].prefix + path
        async with await self._forwarder.send(
            "POST", credential, path, (), headers, tab
        ) as upstream:
            if upstream.status == 401:
                message = "The provider refused the hub's own key."
                raise KitelineError(Code.UNAVAILABLE, message, "Tell the hub's owner.")
            told += [
                (name, upstream.headers[name]) for name in _RETURNED if name in upstream.headers
            ]
            return await forwarding.relay(request, upstream, credential, told, tab)


def _listing(models: dict[str, Model]) -> dict[str, object]:
    """With the fields of both OpenAI and Anthropic."""
    names = sorted(models)
    ends = {"first_id": min(names, default=None), "last_id": max(names, default=None)}
    data = [_described(name, models[name]) for name in names]
    return {"object": "list", "data": data, "has_more": False, **ends}


def _described(name: str, model: Model) -> dict[str, object]:
    return {
        "id": name,
        "object": "model",
        "type": "model",
        "display_name": name,
        "owned_by": model.provider,
        "created": 0,
        "created_at": "1970-01-01T00:00:00Z",
    }
