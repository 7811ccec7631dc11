"""The one exception family whose messages are written for users."""


class ConferraError(Exception):
    """A problem that the user can act on. The message names the cause and never a patient."""


class UnreadableImageError(ConferraError):
    """A file that holds no image that we can read."""
