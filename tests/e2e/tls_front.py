"""packaging/nginx.conf in real nginx, with a certificate of its own."""

import contextlib
import subprocess

from harness import ROOT, is_listening, wait_until

# nginx may not write its temporary files, so a body that it tried to buffer would fail.
MAIN_CONFIGURATION = """
daemon off; pid {folder}/nginx.pid; error_log {folder}/error.log;
events {{}}
http {{
    client_body_temp_path {folder}/none; proxy_temp_path {folder}/none;
    fastcgi_temp_path {folder}/none; uwsgi_temp_path {folder}/none; scgi_temp_path {folder}/none;
    include {folder}/site.conf;
}}
"""


def write_configuration(folder, port, bridge_port):
    certificate = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    files = ["-keyout", folder / "key.pem", "-out", folder / "fullchain.pem"]
    subprocess.run(["openssl", *certificate.split(), *files], check=True, capture_output=True)
    site = (ROOT / "packaging/nginx.conf").read_text()
    for shipped, ours in {
        "127.0.0.1:49980": f"127.0.0.1:{bridge_port}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/cellbridge": str(folder),
        "/var/log/nginx": str(folder),
    }.items():
        assert shipped in site
        site = site.replace(shipped, ours)
    (folder / "site.conf").write_text(site)
    (folder / "nginx.conf").write_text(MAIN_CONFIGURATION.format(folder=folder))


@contextlib.contextmanager
def nginx(folder, port, bridge):
    write_configuration(folder, port, bridge.port)
    command = ["/usr/sbin/nginx", "-e", folder / "error.log", "-c", folder / "nginx.conf"]
    with subprocess.Popen(command) as server:
        try:
            wait_until(lambda: is_listening(port) or server.poll() is not None, "nginx")
            (folder / "none").chmod(0)
            yield
        finally:
            server.terminate()
