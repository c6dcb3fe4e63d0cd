"""The part of ClickHouse's HTTP interface that Millrace uses, over chdb, which is current ClickHouse as a library.

Usage: chdb_server.py PORT DIRECTORY
"""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

FOLDER = Path(sys.argv[2])
SESSION, TURN = Session(str(FOLDER / "data")), threading.Lock()
# The settings that the session has now. Changing one costs a statement.
APPLIED = {}


def apply(settings):
    changes = [f"{name} = DEFAULT" for name in APPLIED if name not in settings]
    changes += [f"{name} = '{value}'" for name, value in settings.items() if APPLIED.get(name) != value]
    if changes:
        SESSION.query("SET " + ", ".join(changes))
        APPLIED.clear()
        APPLIED.update(settings)


def run(settings, body):
    settings.pop("query_id", None)
    insert = settings.pop("query", None)
    apply(settings)
    if insert:
        (FOLDER / "insert").write_bytes(body)
        return SESSION.query(
            insert.replace(" FORMAT Native", f" FROM INFILE '{FOLDER / 'insert'}' FORMAT Native")
        ).bytes()
    sql = body.decode().removesuffix(" FORMAT Native")
    return SESSION.query(sql, "Native" if body.endswith(b" FORMAT Native") else "TabSeparated").bytes()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            with TURN:
                status, reply = 200, run(dict(parse_qsl(urlsplit(self.path).query)), body)
        except RuntimeError as error:
            status, reply = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
