"""A private CA, and its certificate for 127.0.0.1."""

import datetime
import ipaddress
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Certificates(NamedTuple):
    authority: Path
    cert: Path
    key: Path


def write_certificates(folder):
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now, day, pem = datetime.datetime.now(datetime.UTC), datetime.timedelta(1), serialization.Encoding.PEM

    def signed(name, public_key, *extensions):
        issuer, subject = map(x509.Name.from_rfc4514_string, ("CN=Test CA", name))
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(issuer, subject, public_key, serial, now - day, now + day)
        for extension in (x509.SubjectKeyIdentifier.from_public_key(public_key), *extensions):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(pem)

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
    files = Certificates(folder / "ca.pem", folder / "cert.pem", folder / "key.pem")
    files.authority.write_bytes(
        signed("CN=Test CA", authority_key.public_key(), x509.BasicConstraints(True, 0), signs_certificates)
    )
    files.cert.write_bytes(signed("CN=Portal", key.public_key(), address, signer))
    files.key.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return files
