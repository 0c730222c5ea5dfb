"""Downloads come from a server on loopback. The publishers' URLs are replaced before any test runs."""

import io
import json
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest

from cloudenvs import InputError, Usage, load_trace
from cloudenvs.traces.download import SOURCES

(ARCHIVE,) = SOURCES["planetlab"].files


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    requested_paths, failures = [], []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            failures.pop()(self) if failures else super().do_GET()

        def log_message(self, *_):
            requested_paths.append(self.path)

    (tmp_path / "served").mkdir()
    monkeypatch.setenv("CLOUDENVS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served")) as http:
        url = f"http://127.0.0.1:{http.server_port}"
        for name, source in SOURCES.items():
            monkeypatch.setitem(SOURCES, name, replace(source, url=url))
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield SimpleNamespace(
            url=url, directory=tmp_path / "served", requested_paths=requested_paths, failures=failures
        )
        http.shutdown()


def write_archive(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(f"top/{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))


@pytest.fixture
def archive(server, monkeypatch):
    """Publish two synthetic days as planetlab."""
    checksums = {"mon": Usage([[0.1, 0.2]]).checksum}
    monkeypatch.setitem(
        SOURCES, "planetlab", replace(SOURCES["planetlab"], day_count=2, day_checksums=checksums)
    )
    write_archive(server.directory / ARCHIVE, {"mon/vm": b"10\n20\n", "tue/vm": b"30\n40\n"})
    return server.directory / ARCHIVE


def test_a_name_says_to_fetch_until_it_is_fetched(cloudenvs, server, archive):
    assert "Run: cloudenvs fetch planetlab" in cloudenvs("bench", "--trace", "planetlab").err
    assert not server.requested_paths
    status, out, err = cloudenvs("fetch", "planetlab")
    assert status == 0
    assert "without a license" in out
    assert "Beloglazov" in out
    assert "100%" in err
    assert load_trace("planetlab")["tue"].utilization.tolist() == [[0.3, 0.4]]


def test_only_a_corrupt_copy_is_downloaded_again(cloudenvs, server, archive):
    cloudenvs("fetch", "planetlab")
    cloudenvs("fetch", "planetlab")
    assert len(server.requested_paths) == 1
    Path("cache/traces/planetlab", ARCHIVE).write_bytes(b"corrupt")
    cloudenvs("fetch", "planetlab")
    assert list(load_trace("planetlab")) == ["mon", "tue"]


def send_unavailable(handler):
    handler.send_error(503)


def send_truncated_body(handler):
    handler.send_response(200)
    handler.send_header("Content-Length", "100")
    handler.end_headers()
    handler.wfile.write(b"partial")


def close_connection(handler):
    handler.close_connection = True


def test_transient_failures_are_retried(cloudenvs, server, archive):
    server.failures += [send_unavailable, send_truncated_body, close_connection]
    assert cloudenvs("fetch", "planetlab").status == 0
    assert not server.failures
    assert list(load_trace("planetlab")) == ["mon", "tue"]


def test_a_persistent_failure_is_reported_after_four_attempts(cloudenvs, server, archive):
    server.failures += [send_unavailable] * 5
    status, _, err = cloudenvs("fetch", "planetlab")
    assert (status, "503" in err, len(server.failures)) == (2, True, 1)


def test_a_mirror_replaces_the_publisher(cloudenvs, server, archive):
    (server.directory / "copy").mkdir()
    archive.rename(server.directory / "copy" / ARCHIVE)
    assert cloudenvs("fetch", "planetlab", "--mirror", f"{server.url}/copy/").status == 0
    assert server.requested_paths == [f"/copy/{ARCHIVE}"]


@pytest.mark.parametrize(
    ("corrupt", "expected"),
    [
        (Path.unlink, "404"),
        (lambda file: file.write_text("<html>Sign in</html>"), "corrupt"),
        (lambda file: file.write_bytes(file.read_bytes()[:-8] + bytes(8)), "CRC"),
        (lambda file: write_archive(file, {"mon/vm": b"10\n20\n"}), "expected 2 days, found 1"),
        (
            lambda file: write_archive(file, {"mon/vm": b"10\n21\n", "tue/vm": b"1\n2\n"}),
            "mon is not the published",
        ),
    ],
)
def test_a_bad_download_leaves_nothing_in_the_cache(cloudenvs, archive, corrupt, expected):
    corrupt(archive)
    status, _, err = cloudenvs("fetch", "planetlab")
    assert status == 2
    assert expected in err
    assert not list(Path("cache/traces").iterdir())


def test_google_parts_with_other_bytes_are_rejected(cloudenvs, server):
    for file in SOURCES["google2011"].files:
        (server.directory / file).write_text("other bytes")
    assert "published SHA-256" in cloudenvs("fetch", "google2011").err
    with pytest.raises(InputError, match="cloudenvs fetch google2011"):
        load_trace("google2011")


def test_a_misspelled_name_downloads_nothing(cloudenvs, server):
    assert "Did you mean 'google2011'?" in cloudenvs("fetch", "planetlab", "google").err
    assert not server.requested_paths


def test_a_cache_that_cannot_be_written_is_named(cloudenvs):
    Path("cache").touch()
    assert "Set CLOUDENVS_CACHE" in cloudenvs("fetch", "planetlab").err


def test_a_local_directory_of_the_same_name_is_read_when_its_format_is_given(cloudenvs, archive):
    cloudenvs("fetch", "planetlab")
    Path("planetlab").mkdir()
    Path("planetlab/mine").write_text("1\n2\n")
    assert load_trace("planetlab", "planetlab").names == ("mine",)
    assert list(load_trace("planetlab")) == ["mon", "tue"]


def test_the_real_google_parts_pass_and_run_by_name(cloudenvs, server, shared):
    for part in (shared / "traces/google2011/task_events").iterdir():
        (server.directory / part.name).symlink_to(part)
    assert "CC BY 4.0" in cloudenvs("fetch", "google2011").out
    quick = ("--policy", "random", "--episodes", 1, "--out", "out")
    assert "89,314 tasks" in cloudenvs("bench", "provisioning", "--trace", "google2011", *quick).out
    (record,) = json.loads(Path("out/run.json").read_text())["traces"]
    assert (record["name"], record["path"], record["format"]) == ("google2011",) * 3


def test_the_real_planetlab_days_pass(cloudenvs, server, shared):
    files = {f"day{day}/vm": b"1\n2\n" for day in range(8)}
    for day in (shared / "traces/planetlab").glob("*.tar.gz"):
        with tarfile.open(day) as tar:
            files |= {member.name: tar.extractfile(member).read() for member in tar}
    write_archive(server.directory / ARCHIVE, files)
    assert cloudenvs("fetch", "planetlab").status == 0
