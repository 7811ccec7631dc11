"""Who is logged in. Logins live in memory, so a restart ends them."""

import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from federation.errors import ConferraError
from federation.node.console.password import Password

LONGEST_LOGIN_SECONDS = 12 * 3600
GUESSES, GUESS_SECONDS = 5, 5 * 60
_SEARCHES_KEPT = 50


def _token() -> str:
    return secrets.token_urlsafe(32)


@dataclass
class Login:
    #: Of the password that opened it. A reset ends the login.
    hashed: str
    began: float
    last_used: float
    cookie: str = field(default_factory=_token)
    csrf: str = field(default_factory=_token)
    #: For the next page.
    messages: list[str] = field(default_factory=list)
    #: What was typed names a patient, so a URL carries only its key here.
    searches: dict[str, str] = field(default_factory=dict, repr=False)

    def keep_search(self, typed: str) -> str:
        key = secrets.token_hex(6)
        self.searches = dict([*self.searches.items(), (key, typed)][-_SEARCHES_KEPT:])
        return key

    def take_messages(self) -> list[str]:
        messages, self.messages = self.messages, []
        return messages


class TooManyGuessesError(ConferraError):
    pass


class Logins:
    def __init__(self, idle_seconds: float, clock: Callable[[], float] = time.time) -> None:
        # The wall clock, since a monotonic one stands still while a laptop sleeps.
        self._idle_seconds, self._clock = idle_seconds, clock
        self._open: dict[str, Login] = {}
        self._guesses: deque[float] = deque(maxlen=GUESSES)
        self._lock = threading.Lock()

    def log_in(self, typed: str) -> Login:
        self._count_guess()
        password = Password.load()
        if not password.is_right(typed):
            raise ConferraError("The password is wrong.")
        return self.begin(password)

    def begin(self, password: Password) -> Login:
        login = Login(password.hashed, began=self._clock(), last_used=self._clock())
        with self._lock:
            self._guesses.clear()
            self._open[login.cookie] = login
        return login

    def find(self, cookie: str, is_activity: bool) -> Login | None:
        now, hashed = self._clock(), Password.load().hashed
        with self._lock:
            self._open = {
                key: login
                for key, login in self._open.items()
                if login.hashed == hashed
                and now - login.last_used < self._idle_seconds
                and now - login.began < LONGEST_LOGIN_SECONDS
            }
            if (found := self._open.get(cookie)) and is_activity:
                found.last_used = now
        return found

    def end(self, login: Login) -> None:
        with self._lock:
            self._open.pop(login.cookie, None)

    def _count_guess(self) -> None:
        """Before the password is checked, or guesses sent at once would all get through."""
        with self._lock:
            now = self._clock()
            if len(self._guesses) == GUESSES and (wait := self._guesses[0] + GUESS_SECONDS - now) > 0:
                raise TooManyGuessesError(f"Too many wrong passwords. Wait {math.ceil(wait / 60)} min.")
            self._guesses.append(now)
