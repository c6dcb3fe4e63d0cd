"""SeaweedFS as an S3 server on loopback, for the benchmark and the tests of object storage."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

KEY_ID, SECRET = "millrace-admin", "admin-secret-3f9a"
# It may get objects, but not list them.
READER_KEY_ID, READER_SECRET = "millrace-reader", "reader-secret-77c1"


@dataclass
class Server:
    port: int
    files: fs.S3FileSystem

    def variables(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
        }

    def put(self, path: str, content: bytes) -> None:
        with self.files.open_output_stream(path, compression=None) as stream:
            stream.write(content)

    def put_folder(self, folder: Path, path: str) -> None:
        for file in folder.rglob("*"):
            if file.is_file():
                self.put(f"{path}/{file.relative_to(folder)}", file.read_bytes())


def executable() -> str:
    """`weed` on the path, or else conda-forge's, which is installed if need be."""
    prefix = Path(os.environ.get("TOOLS", Path(tempfile.gettempdir(), "millrace-ci-tools")), "seaweedfs")
    weed = shutil.which("weed") or str(prefix / "bin" / "weed")
    if not Path(weed).exists():
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", "seaweedfs"], check=True)
    return weed


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def identity(key_id: str, secret: str, actions: list[str]) -> dict[str, object]:
    return {"name": key_id, "credentials": [{"accessKey": key_id, "secretKey": secret}], "actions": actions}


@contextlib.contextmanager
def start(bucket: str) -> Iterator[Server]:
    """A server with one empty bucket. This process's own AWS variables are replaced, so that no client strays."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    names = [f"{part}.{kind}" for part in ["s3", "master", "volume", "filer"] for kind in ["port", "port.grpc"]]
    ports = free_ports(len(names))
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        identities = [identity(KEY_ID, SECRET, ["Admin"]), identity(READER_KEY_ID, READER_SECRET, ["Read"])]
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        command = [executable(), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=32"]
        command += [f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"]
        command += [f"-{part}.localSocket={folder}/{part}.sock" for part in ["s3", "filer"]]
        command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            await_port(ports[0], process, Path(log.name))
            files = fs.S3FileSystem(
                access_key=KEY_ID,
                secret_key=SECRET,
                region="us-east-1",
                endpoint_override=f"http://127.0.0.1:{ports[0]}",
                allow_bucket_creation=True,
                allow_delayed_open=True,
            )
            files.create_dir(bucket)
            server = Server(ports[0], files)
            os.environ.update(server.variables())
            yield server
        finally:
            process.kill()
            process.wait()


def await_port(port: int, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + 90
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise RuntimeError(f"{process.args!r} did not start:\n{log.read_text()[-2000:]}")
