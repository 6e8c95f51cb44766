"""What makes a sandbox's tools use the hub's proxy and its secrets, with no set-up. No I/O."""

import shlex
from collections.abc import Sequence
from ipaddress import ip_address

from kiteline.egress.swapping import Secret
from kiteline.kernel.hosts import Rule
from kiteline.sandbox.plan import GATEWAY_PORT, PROXY_PORT

TRUSTED = "/run/kiteline/trusted.pem"

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_UNPRIVILEGED = range(1024, 1 << 16)
_MAX_FORWARDED = 50
_OF_CERTIFICATES = (
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT"),
)


def forwarded(rules: Sequence[Rule]) -> tuple[str, ...]:
    """This machine's ports that appear on the sandbox's loopback, for any protocol."""
    ports = {rule.port: str(rule) for rule in rules if _is_forwardable(rule)}
    return tuple(sorted(ports.values()))[:_MAX_FORWARDED]


def variables(rules: Sequence[Rule], *, has_bundle: bool) -> dict[str, str]:
    """Loopback is the sandbox's own, unless more of this machine's is granted than is forwarded."""
    url, ports = f"http://127.0.0.1:{PROXY_PORT}", forwarded(rules)
    lends_loopback = any(
        rule.names(ip_address(address), rule.port or 1)
        for rule in rules
        for address in _LOOPBACK[1:]
        if not (_is_forwardable(rule) and len(ports) < _MAX_FORWARDED)
    )
    direct = "0.0.0.0" if lends_loopback else ",".join([*_LOOPBACK, "0.0.0.0"])
    env = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
    env |= {name.upper(): value for name, value in env.items()} | {"NODE_USE_ENV_PROXY": "1"}
    return env | (dict.fromkeys(_OF_CERTIFICATES, TRUSTED) if has_bundle else {})


def git_settings(secrets: Sequence[Secret]) -> str:
    """Git gives a placeholder as the password, and goes by HTTPS where a remote says SSH."""
    lines, answers = [], []
    bound = [(Rule.parse(host), secret) for secret in secrets for host in secret.hosts]
    for rule, secret in sorted(bound, key=lambda b: ("*" in b[0].name, b[0].port is None)):
        if "/" not in rule.name:
            name = f"\\[{rule.name}\\]" if ":" in rule.name else rule.name
            ports = {None: ("", ":*"), 443: ("", ":443")}.get(rule.port, (f":{rule.port}",))
            pattern = "|".join(f"host={name}{port}" for port in ports)
            answers.append(f"{pattern}) p={shlex.quote(secret.placeholder)};;")
        if rule.port in (None, 443) and not set(rule.name) & set("*/:"):
            lines += [f'[url "https://{rule.name}/"]', f"insteadOf = git@{rule.name}:"]
            lines += [f"insteadOf = ssh://git@{rule.name}/"]
    if answers:
        script = (
            "!f() { u=x-access-token p=; while read -r l; do case $l in "
            f"username=*) u=${{l#*=}};; {' '.join(answers)} esac; done; "
            '[ -z "$p" ] || printf "username=%s\\npassword=%s\\n" "$u" "$p"; }; f'
        )
        lines += ["[credential]", f"helper = {quoted(script)}"]
    return "".join(f"{line}\n" for line in lines)


def quoted(value: str) -> str:
    """For git's settings."""
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _is_forwardable(rule: Rule) -> bool:
    is_free = rule.port in _UNPRIVILEGED if rule.port else False
    return rule.name in _LOOPBACK[:2] and is_free and rule.port not in (GATEWAY_PORT, PROXY_PORT)
