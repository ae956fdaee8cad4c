"""Clients of /metrics, for tests and benchmarks: a plain one, and a real Prometheus."""

import contextlib
import gzip
import http.client
import json
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import Daemon, wait_for

LISTEN = ("--listen", "127.0.0.1:0")


def address_of(daemon: Daemon) -> str:
    return str(daemon.call("GetStatus")["features"]["http"]["listen"])


def fetch(address: str, path: str, method: str = "GET", **headers: str) -> tuple[http.client.HTTPResponse, bytes]:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=120)) as connection:
        connection.request(method, path, headers={name.replace("_", "-"): text for name, text in headers.items()})
        response = connection.getresponse()
        return response, response.read()


def backfill(folder: Path, lines: Sequence[str]) -> None:
    """Stores samples, each with its time in seconds, for the next Prometheus in this folder."""
    (folder / "past").write_text("".join(lines) + "# EOF\n")
    subprocess.run("promtool tsdb create-blocks-from openmetrics -q past data".split(), cwd=folder, check=True)


@contextlib.contextmanager
def prometheus(folder: Path, targets: Sequence[str], interval: str, *options: str) -> Iterator[str]:
    """Gives the address of a server that keeps its samples in folder/data."""
    (folder / "config").write_text(json.dumps({"scrape_configs": [
        {"job_name": "perfd", "scrape_interval": interval, "static_configs": [{"targets": targets}]}]}))
    command = ["prometheus", "--config.file=config", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
    with (folder / "errors").open("w") as log, subprocess.Popen([*command, *options], cwd=folder, stderr=log) as server:
        try:
            said = (folder / "errors").read_text
            wait_for(lambda: "ready to receive" in said(), "Prometheus")
            yield wait_for(lambda: re.findall(r'"Listening on" address=(\S+)', said()), "its port")[0]
        finally:
            server.kill()


class Scrape:
    """One reply of /metrics. `samples` maps a name and its labels to the value."""

    def __init__(self, address: str):
        response, body = fetch(address, "/metrics", Accept_Encoding="gzip")
        if response.status != 200:
            raise AssertionError(body)
        self.wire_bytes, self.text = len(body), gzip.decompress(body).decode()
        self.samples: dict[tuple[str, frozenset[tuple[str, str]]], float] = {}
        for line in self.text.split("\n")[:-1]:
            if not line.startswith("#"):
                series, value = line.rsplit(" ", 1)
                labels = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', series)
                key = series.partition("{")[0], frozenset((name, unescape(text)) for name, text in labels)
                if key in self.samples:
                    raise AssertionError(f"served twice: {line}")
                self.samples[key] = int(value) if value.isdigit() else float(value)

    def find(self, metric: str, **labels: str) -> list[tuple[dict[str, str], float]]:
        return [(dict(has), value) for (name, has), value in self.samples.items()
                if name == metric and has >= set(labels.items())]

    def value(self, metric: str, **labels: str) -> float:
        (_, value), = self.find(metric, **labels)
        return value

    def by(self, kind: str, event: str = "cpu-time") -> dict[str, float]:
        return {labels[kind]: value for labels, value in self.find(f"perfd_{kind}_events_total", event=event)}


def unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: match[1].replace("n", "\n"), text)
