"""How often a password may be wrong."""

from limits import RateLimitItemPerMinute

from portal.accounts.secrets import fingerprint
from portal.web.rates import limiter, network_of

WINDOW_MINUTES = 15
_FOR_ACCOUNT_FROM_ADDRESS = RateLimitItemPerMinute(5, WINDOW_MINUTES, namespace="login")
# Higher, so that no one address can lock somebody out everywhere, nor one person a whole hospital.
_FOR_ACCOUNT = RateLimitItemPerMinute(50, WINDOW_MINUTES, namespace="login-account")
_FROM_ADDRESS = RateLimitItemPerMinute(100, WINDOW_MINUTES, namespace="login-address")


class LoginAttempt:
    """An unknown username counts like a real one, so the answer does not tell them apart."""

    def __init__(self, username: str, address: str) -> None:
        self._account, self._network = fingerprint(username.casefold()), network_of(address)

    def begin(self) -> bool:
        """Counted before the password is checked, or guesses sent at once would all get through."""
        return (
            limiter.test(_FOR_ACCOUNT, self._account)
            and limiter.test(_FROM_ADDRESS, self._network)
            and limiter.hit(_FOR_ACCOUNT_FROM_ADDRESS, self._account, self._network)
        )

    def fail(self) -> None:
        limiter.hit(_FOR_ACCOUNT, self._account)
        limiter.hit(_FROM_ADDRESS, self._network)

    def succeed(self) -> None:
        limiter.clear(_FOR_ACCOUNT_FROM_ADDRESS, self._account, self._network)
