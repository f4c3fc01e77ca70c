"""Makes certificates for TLS."""

import subprocess


def make_certificate(folder, name, hosts=None):
    """Writes NAME.pem and NAME.key: an authority, or with `hosts`, one that ca.pem has signed."""
    words = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    words += ["-nodes", "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    if hosts:
        words += ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", f"subjectAltName={hosts}"]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)


def identity(name):
    return "--tls-cert", f"{name}.pem", "--tls-key", f"{name}.key"
