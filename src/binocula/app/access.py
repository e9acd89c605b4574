"""Who may talk to the screening server."""

import ipaddress
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Access:
    """Without a token only this machine's own names are served, which stops DNS rebinding."""

    token: str | None

    async def __call__(self, request: Request) -> None:
        host = request.headers.get("host", "")
        try:
            name, origin = (
                urlsplit(f"//{host}").hostname,
                urlsplit(request.headers.get("origin", f"//{host}")),
            )
        except ValueError:
            raise HTTPException(400, "The Host or Origin header is malformed.") from None
        if not self.token and not is_loopback(name or ""):
            raise HTTPException(403, "This server answers only at 127.0.0.1 or localhost.")
        if origin.netloc != host:
            raise HTTPException(403, "Requests from other sites are refused.")
        offered, expected = request.headers.get("authorization", ""), f"Bearer {self.token}"
        guarded = self.token and request.url.path.startswith("/api/")
        if guarded and not secrets.compare_digest(offered.encode(), expected.encode()):
            raise HTTPException(
                401, "Open the full address, with its token, that the server printed."
            )
