"""DICOM over TLS, in which each side shows a certificate."""

import ssl
from pathlib import Path

from pydantic import BaseModel

from federation.errors import ConferraError


class Tls(BaseModel):
    """Absolute paths of PEM files."""

    certificate: Path
    key: Path
    #: The authority that signed the other systems' certificates.
    ca: Path

    def context(self, *, as_server: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if as_server else ssl.PROTOCOL_TLS_CLIENT)
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(self.certificate, self.key, password="")
            context.load_verify_locations(self.ca)
        except OSError as error:
            raise ConferraError(
                f"TLS needs a certificate ({self.certificate}), its key with no password ({self.key}) and "
                f"an authority ({self.ca}), as PEM files: {error}"
            ) from error
        return context
