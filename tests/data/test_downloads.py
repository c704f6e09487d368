import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lra_bench.data import prepare
from lra_bench.errors import UserError
from tests.data.support import as_tar, imported, imports_in, mnist_files


class Handler(BaseHTTPRequestHandler):
    """Gives the server's `replies` in turn, and then the last one for ever."""

    def do_GET(self):
        server = self.server
        reply = server.replies[min(len(server.starts), len(server.replies) - 1)]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.starts.append(start)
        status = 206 if start and reply != "no ranges" else 200
        body = server.content[start if status == 206 else 0 :]
        status, body = {
            "forbidden": (403, b"No"),
            "page": (200, b"<!doctype html><p>Sign in</p>"),
            "other file": (200, gzip.compress(b"other")),
        }.get(reply, (status if body else 416, body))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(body[:1000] if reply == "cut" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.content = as_tar(tmp_path / "mnist.tar.gz", mnist_files()).read_bytes()
        running.replies, running.starts = ["whole"], []
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


@pytest.fixture
def task(new_task, server):
    def with_mirrors(count=1, **sections):
        urls = [f"http://127.0.0.1:{server.server_port}/{mirror}/mnist.tar.gz" for mirror in range(count)]
        download = {"urls": urls, "checksum": f"sha256:{hashlib.sha256(server.content).hexdigest()}"}
        return new_task(source={"kind": "mnist", "download": [download]}, input={"kind": "pixels"}, **sections)

    return with_mirrors


def test_a_download_equals_an_import_and_is_fetched_once(task, server, tmp_path):
    downloaded = prepare(task())
    assert prepare(task(version=2), download=False).info == downloaded.info
    assert imported("smnist", tmp_path / "mnist.tar.gz").info == downloaded.info
    assert server.starts == [0]


def test_a_cut_off_download_resumes_then_and_later(task, server, cache):
    server.replies = ["cut", "cut", "cut", "whole"]
    with pytest.raises(UserError, match="cut off after 3,000 bytes"):
        prepare(task())
    assert not imports_in(cache)
    assert prepare(task()).sizes["test"] == 5
    assert server.starts == [0, 1000, 2000, 3000]


def test_a_server_without_ranges_starts_again(task, server):
    server.replies = ["cut", "no ranges"]
    assert prepare(task()).sizes["test"] == 5


def test_a_part_that_is_whole_is_verified_and_kept(task, server, cache):
    prepare(task())
    (file,) = cache.glob("downloads/*/mnist.tar.gz")
    file.rename(f"{file}.part")
    assert prepare(task(version=2)).sizes["test"] == 5
    assert server.starts == [0, len(server.content)]


@pytest.mark.parametrize(
    ("reply", "message"),
    [("forbidden", "403 Forbidden"), ("page", "a web page"), ("other file", "its sha256 is")],
)
def test_a_bad_reply_leaves_nothing_and_the_next_mirror_is_tried(task, server, cache, reply, message):
    server.replies = [reply, reply, "whole"]
    with pytest.raises(UserError, match=rf"(?s){message}.*Supply train-images-idx3-ubyte.*--from"):
        prepare(task())
    assert not imports_in(cache) + list(cache.rglob("mnist.tar*"))
    assert prepare(task(2)).sizes["test"] == 5


def test_a_run_never_uses_the_network(task, server):
    with pytest.raises(UserError, match="never uses the network"):
        prepare(task(), download=False)
    assert server.starts == []
