"""A certificate authority and a broker's certificate, made on the spot."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def make_certificates(folder, *, days=2, address="127.0.0.1"):
    """Writes ca.pem, broker.pem and broker.key. Returns the first, and the lines for mosquitto.conf."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())

    def write(name, subject_key, days, *extensions):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=ca"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=subject_key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        builder = builder.not_valid_before(now - timedelta(5)).not_valid_after(now + timedelta(days))
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(subject_key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        (folder / f"{name}.pem").write_bytes(builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM))

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    write("ca", ca_key, 9, x509.BasicConstraints(ca=True, path_length=None), signs_certificates)
    write("broker", key, days, x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]))
    (folder / "broker.key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return folder / "ca.pem", [f"certfile {folder}/broker.pem", f"keyfile {folder}/broker.key"]
