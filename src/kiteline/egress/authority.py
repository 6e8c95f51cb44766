"""The hub's certificate authority, by which it reads HTTPS to the hosts that secrets are bound to.

Only sandboxes trust it. It is made when first needed, and its key is in the encrypted store.
"""

import functools
import hashlib
import os
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kiteline import home
from kiteline.egress.secrets import Secrets
from kiteline.kernel.files import replace_file
from kiteline.kernel.hosts import Host
from kiteline.store.database import Store, Transaction

if TYPE_CHECKING:
    from cryptography import x509

_NAME = "hub/authority"
_DAYS = 36_500


class Pem(NamedTuple):
    certificate: str
    key: str


class Authority:
    def __init__(self, store: Store, secrets: Secrets) -> None:
        self._store = store
        self._secrets = secrets
        self._own: Pem | None = None
        self._bundles: dict[bool, Path] = {}

    @functools.cached_property
    def client(self) -> ssl.SSLContext:
        """For the hub's own side of such a connection."""
        return ssl.create_default_context()

    async def server(self, host: Host) -> ssl.SSLContext:
        return _context(await self._load(), host._replace(port=0), datetime.now(UTC).month)

    async def bundle(self, *, with_own: bool) -> str | None:
        """A file of what the hub trusts, and of this authority. None if the system's will do."""
        if not (with_own or "SSL_CERT_FILE" in os.environ):
            return None
        path = self._bundles.get(with_own)
        if not (path and path.exists()):
            pem = _roots()
            pem += f"\n{(await self._load()).certificate}".encode() if with_own else b""
            # Named for its content, so that a sandbox that has another is replaced.
            path = Path(home.TRUST, f"{hashlib.sha256(pem).hexdigest()[:16]}.pem").absolute()
            replace_file(path, pem)
            self._bundles[with_own] = path
        return str(path)

    async def _load(self) -> Pem:
        def ensure(tx: Transaction) -> Pem:
            return self._secrets.ensure(tx, _NAME, Pem, lambda: _issue(None, None))

        self._own = self._own or await self._store.write(ensure)
        return self._own


def _roots() -> bytes:
    """Some builds of Python know only a folder of them."""
    known = ssl.get_default_verify_paths()
    folder = Path(known.capath or "/etc/ssl/certs")
    files = [Path(known.cafile)] if known.cafile else folder.glob("????????.[0-9]")
    return b"\n".join(file.read_bytes() for file in sorted(files) if file.is_file())


@functools.lru_cache(256)
def _context(authority: Pem, host: Host, month: int) -> ssl.SSLContext:
    """`month` is there so that a certificate is renewed long before it ends."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    with tempfile.NamedTemporaryFile("w", dir=".") as file:  # The one way to load it.
        file.write("".join(_issue(host, authority)))
        file.flush()
        context.load_cert_chain(file.name)
    return context


def _issue(host: Host | None, authority: Pem | None) -> Pem:
    """With neither, the authority's own. The extensions are those that strict clients ask for."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    signer: Any = key
    extensions: list[tuple[x509.ExtensionType, bool]] = [
        (x509.BasicConstraints(ca=host is None, path_length=None if host else 0), True),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
    ]
    if host and authority:
        signer = serialization.load_pem_private_key(authority.key.encode(), None)
        is_address = host.name in map(str, host.literals)
        name = x509.IPAddress(host.literals[0]) if is_address else x509.DNSName(host.name)
        extensions += [
            (x509.SubjectAlternativeName([name]), False),
            (x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
        ]
    else:
        signs_only_certificates = (False, False, False, False, False, True, True, False, False)
        extensions += [(x509.KeyUsage(*signs_only_certificates), True)]
    today = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=_called("Kiteline hub"),
        subject_name=_called("Kiteline proxy" if host else "Kiteline hub"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=today - timedelta(days=1),
        not_valid_after=today + timedelta(days=396 if host else _DAYS),
    )
    for extension, critical in extensions:
        builder = builder.add_extension(extension, critical)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return Pem(
        builder.sign(signer, hashes.SHA256()).public_bytes(pem).decode(),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain).decode(),
    )


def _called(name: str) -> "x509.Name":
    from cryptography import x509

    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
