"""The rate limiter."""

import time


class TokenBucket:
    """Admits a burst, then a steady rate. Rate and burst may change between calls."""

    def __init__(self) -> None:
        self._spent = 0.0
        self._updated = time.monotonic()

    def take(self, rate: float, burst: int) -> float:
        """Take a token and return 0, or return the seconds until there is one."""
        now = time.monotonic()
        self._spent = max(0.0, self._spent - (now - self._updated) * rate)
        self._updated = now
        shortfall = self._spent + 1 - burst
        if shortfall > 0:
            return shortfall / rate
        self._spent += 1
        return 0.0
