"""Adding a granted host's credential to requests on their way out, so no sandbox ever holds it.

For those hosts alone, the proxy ends the sandbox's TLS itself, with an authority that lives for
one run and that nothing else trusts.
"""

import asyncio
import re
import ssl
from collections.abc import Mapping
from pathlib import Path

from yarl import URL

from tagmate.core.errors import ToolError
from tagmate.tools.connectors.servers import is_loopback

_TRUSTING = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
)
_SYSTEM_ROOTS = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_CERTIFICATE = re.compile(r"-----BEGIN [\w ]*CERTIFICATE-----[^-]+-----END [\w ]*CERTIFICATE-----")
_SECONDS = 30


class Voucher:
    def __init__(self, env: Mapping[str, str]) -> None:
        """Blocks."""
        import trustme

        self._authority = trustme.CA(organization_name="Tagmate")
        named = env.get("SSL_CERT_FILE"), ssl.get_default_verify_paths().cafile, *_SYSTEM_ROOTS
        roots = next((Path(p) for p in named if p and Path(p).is_file()), None)
        self.outward = ssl.create_default_context(cafile=roots)
        own = self._authority.cert_pem.bytes().decode()
        # The operator's file may hold a private key as well.
        theirs = _CERTIFICATE.findall(roots.read_text(errors="replace")) if roots else ()
        self.bundle = "\n".join((own, *theirs, ""))
        self._inward: dict[str, ssl.SSLContext] = {}

    @staticmethod
    def trust(path: str) -> dict[str, str]:
        """The variables that have programs trust the `bundle` at this path."""
        return dict.fromkeys(_TRUSTING, path)

    async def request(
        self, url: URL, head: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> bytes:
        """The request's head: that which came, or else the one inside the tunnel."""
        if head:
            if not is_loopback(str(url)):
                raise ToolError(f"Use https for {url.host}, since a credential goes with it.")
            return head
        host = url.raw_host or ""
        if host not in self._inward:
            context = self._inward[host] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._authority.issue_cert(host).configure_cert(context)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await writer.start_tls(self._inward[host], ssl_handshake_timeout=_SECONDS)
        return await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _SECONDS)


def signed(url: URL, head: bytes, headers: Mapping[str, str]) -> bytes:
    """For this host and no other behind the same address, and for this one request."""
    first, *lines = head.decode("latin-1").split("\r\n")[:-2]
    method, _, target = first.partition(" ")
    # TRACE would have the host send the credential back.
    plain = all(line.isprintable() and line[:1] != " " for line in (first, *lines))
    if method.upper() == "TRACE" or not target.startswith("/") or not plain:
        raise ToolError("That request can't be sent with a credential.")
    ours = {**headers, "host": url.host_port_subcomponent or "", "connection": "close"}
    kept = (line for line in lines if line.partition(":")[0].strip().lower() not in ours)
    added = (f"{name}: {value}" for name, value in ours.items())
    return "\r\n".join((first, *kept, *added, "", "")).encode("latin-1")
