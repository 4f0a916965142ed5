"""What `graphdbg record` costs, beside LangSmith's tracer posting to a sink on this machine."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from timing import GRAPHDBG, HERE, SCRATCH, duration, row, table

CHATS = 20
INFO = {
    "version": "0.12.0",
    "instance_flags": {"zstd_compression_enabled": True},
    "batch_ingest_config": {
        "use_multipart_endpoint": True,
        "scale_up_qsize_trigger": 1000,
        "scale_up_nthreads_limit": 16,
        "scale_down_nempty_trigger": 4,
        "size_limit": 100,
        "size_limit_bytes": 20 * 2**20,
    },
}


class Sink(BaseHTTPRequestHandler):
    """Takes the tracer's uploads, compressed as the real service has them, and counts the bytes."""

    protocol_version = "HTTP/1.1"
    received = 0

    def do_GET(self):
        self._reply(json.dumps(INFO).encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        # Its very first run may go out before it has learnt that it may compress.
        Sink.received += len(body) if self.headers["Content-Encoding"] == "zstd" else 0
        self._reply(b"{}")

    def _reply(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def start_chatting(*prefix, **variables):
    own = {k: v for k, v in os.environ.items() if not k.startswith(("LANGSMITH", "LANGCHAIN"))}
    words = [*prefix, sys.executable, HERE / "chats.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(words, env=own | variables, text=True, **pipes)


def cpu_of_a_chat(process, number):
    print(number, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main():
    with ThreadingHTTPServer(("127.0.0.1", 0), Sink) as sink:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        tracing = {
            "LANGSMITH_TRACING": "true",
            "LANGSMITH_ENDPOINT": f"http://127.0.0.1:{sink.server_port}",
            "LANGSMITH_API_KEY": "unused",
            "NO_PROXY": "127.0.0.1",
        }
        folder = tempfile.mkdtemp(dir=SCRATCH.name)
        recording = *GRAPHDBG, "record", "--to", folder, "--"
        processes = start_chatting(), start_chatting(**tracing), start_chatting(*recording)
        # They take turns, so that all three meet the same noise. The first chat warms them up.
        times = [[cpu_of_a_chat(each, n) for each in processes] for n in range(CHATS + 1)][1:]
        for each in processes:
            each.communicate()
        sink.shutdown()
    plain, traced, recorded = (sum(column) / CHATS for column in zip(*times, strict=True))
    written = sum(file.stat().st_size for file in Path(folder).iterdir())
    table(f"A chat of 20 turns, {duration(plain)} alone", "graphdbg record", "LangSmith", "Ratio")
    added = recorded - plain, traced - plain
    row("CPU added", *map(duration, added), f"{added[0] / added[1]:.2f}×")
    sizes = (f"{size / (CHATS + 1) / 1000:.0f} kB" for size in (written, Sink.received))
    row("Bytes written, or uploaded", *sizes, f"{written / Sink.received:.2f}×")
