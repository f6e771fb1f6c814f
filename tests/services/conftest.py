"""SeaweedFS on loopback, behind a proxy that counts requests and injects faults. $WEED names its binary."""

import http.client
import json
import os
import socket
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from harness import Project

KEY, SECRET = "test-key", "test-secret-access-key"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weed")
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ["s3", "master", "volume", "filer"] for kind in ["", ".grpc"]]
    names.append("s3.port.iceberg")
    ports = free_ports(len(names))
    flags = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -dir=. -s3 -s3.config=s3.json -master.telemetry=false"
    command = [os.environ["WEED"], "server", *flags.split(), "-master.volumeSizeLimitMB=256", "-volume.max=16"]
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(command + [f"-{n}={p}" for n, p in zip(names, ports)], cwd=folder, stderr=log)
    try:
        client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{ports[0]}",
            region_name="us-east-1",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=Config(retries={"max_attempts": 0}),
        )
        for _ in range(600):
            try:
                client.create_bucket(Bucket="lake")
                break
            except (BotoCoreError, ClientError):
                time.sleep(0.2)
        client.put_object(Bucket="lake", Key="ready", Body=b"x" * 100_000)
        # Its catalog keeps its tables' entries in this bucket.
        shell = [os.environ["WEED"], "shell", f"-master=127.0.0.1:{ports[2]}.{ports[3]}"]
        create = b"s3tables.bucket -create -name warehouse -account 000000000000\n"
        subprocess.run(shell, input=create, capture_output=True, check=True, timeout=60)
        yield client, ports[0], f"http://127.0.0.1:{ports[-1]}"
    finally:
        server.kill()
        server.wait()


class Proxy(BaseHTTPRequestHandler):
    """`server.fault(request)` gives a status and a body in place of the store's, or None."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        upstream.request(self.command, self.path, self.body, dict(self.headers))
        reply = upstream.getresponse()
        answer = reply.status, reply.getheaders(), reply.read()
        upstream.close()
        return answer

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        fault = self.server.fault(self)
        status, headers, body = (fault[0], [("ETag", '"x"')], fault[1].encode()) if fault else self.forward()
        self.send_response_only(status)
        for name, value in headers:
            if self.command == "HEAD" or name.lower() not in ("content-length", "transfer-encoding"):
                self.send_header(name, value)
        if self.command != "HEAD" or fault:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = answer


class S3Project(Project):
    """Its sources and its warehouse are under a prefix of its own."""

    def __init__(self, root, client, proxy):
        super().__init__(root)
        self.client, self.proxy, self.prefix = client, proxy, f"données {uuid.uuid4()}"
        self.url = f"s3://lake/{self.prefix}"
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.server_port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        (root / "pipeline.yml").write_text(
            f"name: s3\nstorage: {self.url}/warehouse\nconfiguration: {{at: {self.url}}}"
        )

    def put(self, key, content):
        self.client.put_object(Bucket="lake", Key=f"{self.prefix}/{key}", Body=content)

    def requests_of_a_run(self):
        self.proxy.requests.clear()
        self.cli("run")
        return len(self.proxy.requests)


@pytest.fixture
def project(seaweed, tmp_path):
    client, port, _ = seaweed
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.upstream, proxy.requests, proxy.fault = port, [], lambda request: None
        proxy.socket.listen(128)
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        yield S3Project(tmp_path, client, proxy)
        proxy.shutdown()
