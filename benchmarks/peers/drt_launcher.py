"""`drt run`, bound to one emulator. This file runs alone, in drt's environment.

Arguments: the emulator's URL, and the factor by which its limits are sped up.
"""

import ssl
import sys
from urllib.parse import urlsplit


def allow_only(url: str) -> None:
    """From here on, Python may look up and connect to nothing else."""
    emulator = urlsplit(url).hostname, urlsplit(url).port

    def check(event: str, arguments: tuple) -> None:
        if event == "socket.getaddrinfo":
            address = arguments[:2]
        elif event in ("socket.connect", "socket.sendto"):
            address = arguments[1]
        else:
            return
        if address != emulator:
            raise SystemExit(f"drt tried to reach {address}, which is not the emulator.")

    sys.addaudithook(check)


def redirect(url: str, scale: float) -> None:
    """drt has no setting for these services' addresses, nor for Notion's highest pace."""
    import httpx
    from drt.destinations import airtable, notion

    airtable._BASE_URL = f"{url}/v0"
    notion._NOTION_API = f"{url}/v1"
    notion._NOTION_VERSION = "2025-09-03"
    find_limiter = notion.resolve_rate_limiter
    notion.resolve_rate_limiter = lambda *given, max_requests_per_second: find_limiter(
        *given, max_requests_per_second=max_requests_per_second * scale
    )
    no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    class Client(httpx.Client):
        def __init__(self, **options):
            # drt loads certificates for each batch. Real limits hide that; ours would not.
            super().__init__(verify=no_certificates, **options)

        def post(self, url, *, json, **options):
            if "parent" in json:  # the emulator's API versions put pages in a data source
                json = json | {"parent": {"data_source_id": json["parent"]["database_id"]}}
            return super().post(url, json=json, **options)

    httpx.Client = Client


def main(url: str, scale: str) -> None:
    allow_only(url)
    redirect(url, float(scale))
    from drt.cli.main import app

    app(["run"])


if __name__ == "__main__":
    main(*sys.argv[1:])
