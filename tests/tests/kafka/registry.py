"""A stand-in for a schema registry on loopback, after the reference of Confluent's API. It prints its port.

With a certificate and its key as arguments it speaks TLS, and wants a login. `/mock/..` is for the tests.
"""

import base64
import json
import ssl
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
PASSWORD = "p@ss/w:rd#"

schemas = []
subjects = {}
mock = {"fetches": 0, "failures": 0}
lock = threading.Lock()


def entry(number):
    return {"id": number, "guid": str(uuid.UUID(int=number)), **schemas[number - 1]}


def error(code, message):
    return (code if code < 1000 else code // 100), {"error_code": code, "message": message}


def normalized(body):
    schema = {"schema": body["schema"]}
    if body.get("schemaType", "AVRO") != "AVRO":
        schema["schemaType"] = body["schemaType"]
    if body.get("references"):
        schema["references"] = body["references"]
    return schema


def is_backward_compatible(new, old):
    """Only the rule that a new field needs a default."""
    new, old = json.loads(new["schema"]), json.loads(old["schema"])
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return new == old
    known = [field["name"] for field in old.get("fields", [])]
    return all(field["name"] in known or "default" in field for field in new.get("fields", []))


def register(subject, schema):
    versions = subjects.setdefault(subject, [])
    if schema not in schemas or schemas.index(schema) + 1 not in versions:
        if versions and not is_backward_compatible(schema, schemas[versions[-1] - 1]):
            return error(409, "the schema is incompatible with an earlier one")
        if schema not in schemas:
            schemas.append(schema)
        versions.append(schemas.index(schema) + 1)
    return 200, entry(schemas.index(schema) + 1)


def version_of(subject, version):
    return 200, {"subject": subject, "version": version, **entry(subjects[subject][version - 1])}


def answer(path, body, may_write):
    match path, body:
        case ["schemas", "ids", name], None if int(name) >= 2**31:
            return error(404, "no such route")
        case ["schemas", "ids" | "guids" as kind, name], None:
            mock["fetches"] += 1
            number = int(name) if kind == "ids" else uuid.UUID(name).int
            return (200, entry(number)) if 0 < number <= len(schemas) else error(40403, "no such schema")
        case ["subjects", subject, "versions"], {"schema": _}:
            return register(subject, normalized(body)) if may_write else error(40301, "it may only read")
        case ["subjects", subject, *_], _ if subject not in subjects:
            return error(40401, "no such subject")
        case ["subjects", subject, "versions", version], None:
            return version_of(subject, len(subjects[subject]) if version == "latest" else int(version))
        case ["subjects", subject], {"schema": _}:
            own = [schemas[number - 1] for number in subjects[subject]]
            if normalized(body) in own:
                return version_of(subject, own.index(normalized(body)) + 1)
            return error(40403, "no such schema")
    return error(404, "no such route")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.serve(None)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Content-Type"] != MEDIA_TYPE:
            return self.send(*error(415, "another media type"))
        return self.serve(body)

    def serve(self, body):
        path = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        with lock:
            if path[0] == "mock":
                mock["failures"] = int(path[1])
                self.send(200, mock["fetches"])
            elif mock["failures"]:
                mock["failures"] -= 1
                self.send(*error(50001, "the store is away"))
            elif sys.argv[1:] and login not in (f"writer:{PASSWORD}", f"reader:{PASSWORD}"):
                self.send(*error(401, "Unauthorized"))
            else:
                self.send(*answer(path, body, not login.startswith("reader:")))

    def send(self, status, value):
        text = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", MEDIA_TYPE)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if sys.argv[1:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[1:])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.stdin.read()
