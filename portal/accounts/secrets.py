import hashlib


def fingerprint(secret: str) -> str:
    """What is stored in place of a token, code or credential. They are random, so one hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def bearer_fingerprint(authorization: str) -> str | None:
    scheme, _, secret = authorization.partition(" ")
    return fingerprint(secret.strip()) if scheme.lower() == "bearer" else None
