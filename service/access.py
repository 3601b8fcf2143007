"""Authentication and authorisation for every transport: the keys, and the checks on browsers."""

import ipaddress
from collections.abc import Mapping
from enum import Enum
from hmac import compare_digest

from ..api.errors import Forbidden, InvalidOption, Unauthenticated, quoted
from .settings import Settings


class Permission(Enum):
    """What a key may do: run the operations, or also manage models and jobs."""

    OPERATE = "operate"
    MANAGE = "manage"


class Access:
    """Checks requests against the keys. With none set, it refuses to listen beyond this machine."""

    def __init__(self, settings: Settings) -> None:
        self._api_key = (settings.api_key or "").strip().encode()
        self._admin_key = (settings.admin_key or "").strip().encode()
        self.keyed = bool(self._api_key or self._admin_key)
        self._local_only = not self.keyed and not settings.allow_no_keys
        if self._local_only and not _is_loopback(settings.host):
            raise InvalidOption(
                f"Listening on {settings.host} with no key would open the service to the network; set "
                "LATENTRY_API_KEY or LATENTRY_ADMIN_KEY, or pass --allow-no-keys."
            )

    def check(self, permission: Permission, headers: Mapping[bytes, bytes], *, post: bool = False) -> None:
        """Refuse a request that lacks `permission`. A `post` with no `Origin` cannot be a browser's."""
        if self.keyed:
            self._check_key(permission, headers.get(b"authorization"))
        elif not post or b"origin" in headers:
            self._check_browser(headers.get(b"origin"), headers.get(b"host"))

    def may_manage(self, headers: Mapping[bytes, bytes]) -> bool:
        """Whether a request with these headers may manage."""
        try:
            self.check(Permission.MANAGE, headers)
        except (Forbidden, Unauthenticated):
            return False
        return True

    def _check_key(self, permission: Permission, authorization: bytes | None) -> None:
        scheme, _, key = (authorization or b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        is_api_key = key and compare_digest(key, self._api_key)
        if is_api_key and permission is Permission.OPERATE:
            return
        if key and compare_digest(key, self._admin_key):
            return
        if not is_api_key:
            raise Unauthenticated("The key is absent or wrong; send the header 'Authorization: Bearer KEY'.")
        if not self._admin_key:
            raise Forbidden("Management is off; start the service with LATENTRY_ADMIN_KEY to turn it on.")
        raise Forbidden("The operation key cannot manage; send the admin key.")

    def _check_browser(self, origin: bytes | None, host: bytes | None) -> None:
        """Guard a service with no keys, which any web page that its user opens can send requests to.

        Another site's page shows in `Origin`. A site whose name was pointed at 127.0.0.1 shows in `Host`.
        """
        authority = (host or b"localhost").decode("latin-1")
        if origin is not None and origin.decode("latin-1").partition("://")[2] != authority:
            raise Forbidden("A page from another origin cannot call a service that has no keys; set keys.")
        if self._local_only and _could_be_a_site(authority):
            raise Forbidden(
                f"With no keys this service answers to localhost, not {quoted(authority)}; set keys, or pass "
                "--allow-no-keys."
            )


def _could_be_a_site(authority: str) -> bool:
    """Whether this is a name that someone else's DNS server answers for."""
    name = authority.lower().partition(":")[0]
    return "." in name and not name.replace(".", "").isdecimal() and not _is_loopback(name)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
