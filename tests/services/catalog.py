"""A stand-in for a REST catalog, on loopback. PyIceberg checks the requirements and applies the updates."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.catalog.rest import CreateTableRequest
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

CLIENT_SECRET = "the-client-secret"


def error(status, message=""):
    return status, {"error": {"message": message, "type": "Error", "code": status}}


def loaded(metadata):
    return 200, {"metadata-location": f"{metadata.location}/m.json", "metadata": json.loads(metadata.model_dump_json())}


class Catalog(ThreadingHTTPServer):
    """`commit(apply)` gives the reply to a commit, and may be replaced. `tokens` are the valid ones."""

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.uri, self.lock = folder, f"http://127.0.0.1:{self.server_port}", threading.Lock()
        self.schemas, self.tokens, self.granted, self.commit = {}, {"a-fixed-token"}, 0, lambda apply: apply()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def answer(self, method, parts, query, token, body):
        if parts == ["oauth", "tokens"]:
            if parse_qs(body)["client_secret"] != [CLIENT_SECRET]:
                return 401, {"error": "invalid_client", "error_description": body}
            self.granted += 1
            self.tokens.add(token := f"granted-token-{self.granted}")
            return 200, {"access_token": token, "token_type": "bearer"}
        if token not in self.tokens:
            return error(401, f"{token} is not valid")
        match method, parts:
            case "GET", ["config"]:
                return 200, {"defaults": {}, "overrides": {"prefix": "lake"}}
            case "POST", ["lake", "namespaces"]:
                name = json.loads(body)["namespace"][0]
                return error(409) if name in self.schemas else (200, self.schemas.setdefault(name, {}))
            case "GET", ["lake", "namespaces", schema] if schema in self.schemas:
                return 200, {}
            case "POST", ["lake", "tables", "rename"]:
                return self.rename(**json.loads(body))
            case _, ["lake", "namespaces", schema, "tables", *name] if schema in self.schemas:
                return self.on_tables(method, self.schemas[schema], name, query, body)
        return error(404)

    def on_tables(self, method, tables, name, query, body):
        match method, name:
            case "GET", []:
                start = int(query.get("pageToken", [0])[0])
                page = [{"name": name} for name in list(tables)[start : start + 2]]
                return 200, {"identifiers": page, "next-page-token": str(start + 2) if page else None}
            case "POST", []:
                return self.create(tables, CreateTableRequest.model_validate({**DEFAULTS, **json.loads(body)}))
            case "POST", [name]:
                return self.commit(lambda: self.update(tables, name, CommitTableRequest.model_validate_json(body)))
            case "GET", [name] if name in tables:
                return loaded(tables[name])
            case "DELETE", [name] if tables.pop(name, None):
                return 200, {}
        return error(404)

    def rename(self, source, destination):
        old, new = (self.schemas.get(table["namespace"][0]) for table in (source, destination))
        if old is None or new is None or source["name"] not in old:
            return error(404)
        if destination["name"] in new:
            return error(409)
        new[destination["name"]] = old.pop(source["name"])
        return 200, {}

    def create(self, tables, asked):
        if asked.name in tables:
            return error(409)
        spec, order = asked.partition_spec or UNPARTITIONED_PARTITION_SPEC, asked.write_order or UNSORTED_SORT_ORDER
        location = asked.location or f"file://{self.folder}/{asked.name}"
        metadata = new_table_metadata(asked.table_schema, spec, order, location, asked.properties)
        if not asked.stage_create:
            tables[asked.name] = metadata
        return loaded(metadata)

    def update(self, tables, name, asked):
        base = tables.get(name)
        try:
            for requirement in asked.requirements:
                requirement.validate(base)
        except CommitFailedException as cause:
            return error(409, str(cause))
        blank = MetastoreCatalog._empty_table_metadata()
        tables[name] = update_table_metadata(base or blank, asked.updates, enforce_validation=base is None)
        return loaded(tables[name])


DEFAULTS = {"location": None, "partition-spec": None, "write-order": None}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        parts = [unquote(part) for part in url.path.split("/")[2:]]
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        with self.server.lock:
            status, reply = self.server.answer(self.command, parts, parse_qs(url.query), token, body)
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_DELETE = answer
