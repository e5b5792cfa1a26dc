"""AWS Device Farm on the loopback interface, for the real boto3.

Every request and every reply is checked against botocore's model of the service; a mismatch is kept in
`violations`. Lists come one item to a page. A job is done by `host`, a function that is given a `Job` and
fills its log folder: `tests.farm.host.execute` runs the uploaded spec as the farm does.
"""

import io
import json
import re
import shutil
import threading
import time
import uuid
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import botocore.session
import yaml

ACCOUNT = "arn:aws:devicefarm:us-west-2:111122223333"
PROJECT = f"{ACCOUNT}:project:5e01a8c7-c861-4c0a-b1d5-12345example"
POOL = f"{ACCOUNT}:devicepool:5e01a8c7-c861-4c0a-b1d5-12345example/1c59cfd0-ee56-4443-b290-7a808d9fd885"
SIGNATURE = "5ecre75igna7ure"
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "AKIADUMMYDUMMYDUMMY0",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
    "AWS_SESSION_TOKEN": "dummy-session-token",
}
JSON_TYPES = {
    "structure": dict, "map": dict, "list": list, "string": str, "boolean": bool, "integer": int, "long": int,
    "double": (int, float), "timestamp": (int, float),
}  # fmt: skip


def phone(name, os, platform="ANDROID"):
    arn = f"arn:aws:devicefarm:us-west-2::device:{uuid.uuid5(uuid.NAMESPACE_OID, name + os).hex.upper()}"
    return {"arn": arn, "name": name, "model": name, "os": os, "platform": platform, "formFactor": "PHONE"}


PHONES = [
    phone("Google Pixel 8", "9"),
    phone("Google Pixel 8", "14"),
    phone("Samsung Galaxy S24", "14"),
    phone("Xiaomi 13", "13"),
    phone("Apple iPhone 15", "18.0", "IOS"),
    phone("Google Pixel", "7.1.2"),
    phone("Apple iPhone 15", "27.0", "IOS"),
    phone("Apple iPhone 8", "16.7", "IOS"),
]
IOS_OF_HOST = {"macos_sequoia": range(15, 27), "macos_tahoe": range(17, 28), "default": range(15, 28)}


@cache
def service_model():
    return botocore.session.get_session().get_service_model("devicefarm")


def mismatches(value, shape, place):
    """Stricter than botocore's own validator, which checks no enum, pattern or maximum."""
    if not isinstance(value, JSON_TYPES[shape.type_name]):
        yield f"{place} is not a {shape.type_name}"
        return
    if shape.type_name == "structure":
        yield from (f"{place} lacks {name}" for name in shape.required_members if name not in value)
        for name, member in value.items():
            if name in shape.members:
                yield from mismatches(member, shape.members[name], f"{place}.{name}")
            else:
                yield f"{place} has no member {name}"
    elif shape.type_name == "list":
        for item in value:
            yield from mismatches(item, shape.member, f"{place}[]")
    size = len(value) if isinstance(value, str | list | dict) else value
    if not shape.metadata.get("min", size) <= size <= shape.metadata.get("max", size):
        yield f"{place} is out of range"
    if value not in shape.metadata.get("enum", [value]):
        yield f"{place} cannot be {value}"
    if "pattern" in shape.metadata and not re.match(shape.metadata["pattern"], value):
        yield f"{place} does not match its pattern"


class RefusalError(Exception):
    def __init__(self, code, message="", status=400):
        self.code, self.message, self.status = code, message, status


@dataclass
class Job:
    """What a host is given. It may change `record` (the job as the API shows it) and `archive`."""

    record: dict
    app: Path
    tests: Path
    spec: Path
    folder: Path
    timeout_minutes: int
    console: str = ""
    archive: bytes | None = None

    @property
    def logs(self):
        return self.folder / "logs"


class Farm:
    def __init__(self, folder, host):
        self.folder, self.host = Path(folder), host
        self.folder.mkdir(parents=True, exist_ok=True)
        self.calls, self.violations = [], []
        self.faults = defaultdict(list)
        """By operation, or PUT or GET: what the next calls meet. A RefusalError, "cut" or "lost reply"."""
        self.refused_uploads = {}
        self.pool = {"arn": POOL, "name": "Top Devices", "type": "CURATED"}
        self.pool_phones = PHONES[1:5]
        self.pool_verdict = "compatibleDevices"
        """The list in which the pool's phones come back when no spec is given."""
        self.slots = {}
        """Prepaid slots, by platform."""
        self.released = threading.Event()
        """Jobs wait for this."""
        self.released.set()
        self.uploads, self.runs, self.jobs, self.artifacts, self.workers = {}, {}, {}, {}, []
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (Handler,), {"farm": self}))
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        for worker in self.workers:
            worker.join()
        self.server.shutdown()
        self.server.server_close()

    @property
    def environment(self):
        nowhere = str(self.folder / "no-such-file")
        return CREDENTIALS | {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_DEVICE_FARM": self.url,
            "AWS_CONFIG_FILE": nowhere,
            "AWS_SHARED_CREDENTIALS_FILE": nowhere,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def requests(self, operation):
        return [request for name, request in self.calls if name == operation]

    def fault(self, operation):
        fault = self.faults[operation].pop(0) if self.faults[operation] else None
        if isinstance(fault, RefusalError):
            raise fault
        return fault

    def answer(self, operation, request):
        model = service_model().operation_model(operation)
        self.violations += mismatches(request, model.input_shape, operation)
        reply = getattr(self, botocore.xform_name(operation))(request)
        self.violations += mismatches(reply, model.output_shape, f"{operation}'s reply")
        return reply

    def stored(self, arn):
        return self.folder / "storage" / arn.rpartition("/")[2]

    def signed(self, arn):
        return f"{self.url}/{self.stored(arn).name}?X-Amz-Credential=AKIA&X-Amz-Signature={SIGNATURE}"

    def list_projects(self, request):
        projects = [{"arn": PROJECT + "-other", "name": "other"}, {"arn": PROJECT, "name": "bench"}]
        return page("projects", projects, request)

    def list_device_pools(self, request):
        return page("devicePools", [{"arn": POOL + "-other", "name": "other"}, self.pool], request)

    def list_devices(self, request):
        return page("devices", matching(request.get("filters", [])), request)

    def get_device_pool_compatibility(self, request):
        compatible = self.pool_verdict == "compatibleDevices"
        return {self.pool_verdict: [{"device": each, "compatible": compatible} for each in self.pool_phones]}

    def get_account_settings(self, request):
        return {"accountSettings": {"unmeteredDevices": self.slots}}

    def create_upload(self, request):
        ending = {"ANDROID_APP": ".apk", "IOS_APP": ".ipa"}.get(request["type"])
        ending = ending or (".yml" if request["type"].endswith("_SPEC") else ".zip")
        if "/" in request["name"] or not request["name"].endswith(ending):
            raise RefusalError("ArgumentException", f"The name must end with {ending}")
        arn = f"{ACCOUNT}:upload:project/{uuid.uuid4()}"
        fields = {name: request[name] for name in ("name", "type", "contentType")}
        self.uploads[arn] = {"arn": arn, "status": "INITIALIZED", "url": self.signed(arn), **fields}
        return {"upload": self.uploads[arn]}

    def get_upload(self, request):
        upload = found(self.uploads, request["arn"])
        if upload["status"] == "PROCESSING":
            reason = self.refused_uploads.get(upload["type"]) or flaw(upload, self.stored(upload["arn"]))
            upload |= (
                {"status": "FAILED", "metadata": json.dumps(reason)} if reason else {"status": "SUCCEEDED"}
            )
        elif upload["status"] == "INITIALIZED" and self.stored(upload["arn"]).exists():
            upload["status"] = "PROCESSING"
        return {"upload": upload}

    def schedule_run(self, request):
        files = [request["appArn"], request["test"]["testPackageArn"], request["test"]["testSpecArn"]]
        minutes = request["executionConfiguration"]["jobTimeoutMinutes"]
        if any(found(self.uploads, arn)["status"] != "SUCCEEDED" for arn in files) or not 5 <= minutes <= 150:
            raise RefusalError("ArgumentException", "An upload is not ready, or the timeout is out of range")
        if ("devicePoolArn" in request) == ("deviceSelectionConfiguration" in request):
            raise RefusalError("ArgumentException", "Give a device pool or a device selection")
        if selection := request.get("deviceSelectionConfiguration"):
            devices = matching(selection["filters"])[: selection["maxDevices"]]
        else:
            platform = self.uploads[request["appArn"]]["type"].removesuffix("_APP")
            devices = [each for each in self.pool_phones if each["platform"] == platform]
            devices = devices[: self.pool.get("maxDevices")]
        name = f"project/{uuid.uuid4()}"
        new = {"status": "SCHEDULING", "result": "PENDING", "created": time.time()}
        run = {"arn": f"{ACCOUNT}:run:{name}", "name": request["name"], "totalJobs": len(devices), **new}
        run["billingMethod"] = request.get("configuration", {}).get("billingMethod", "METERED")
        self.runs[run["arn"]] = run
        self.jobs[run["arn"]] = [
            Job(
                {"arn": f"{ACCOUNT}:job:{name}/{n:05}", "name": device["name"], "device": device, **new},
                *map(self.stored, files),
                self.folder / name / str(n),
                minutes,
            )
            for n, device in enumerate(devices)
        ]
        reply = {"run": dict(run)}
        self.workers.append(threading.Thread(target=self.work, args=(run,)))
        self.workers[-1].start()
        return reply

    def work(self, run):
        self.released.wait()
        for job in self.jobs[run["arn"]]:
            job.logs.mkdir(parents=True)
            job.record |= {"status": "RUNNING", "result": "PASSED"}
            if run["status"] == "STOPPING":
                job.record["result"] = "STOPPED"
            elif not has_host(job):
                job.record["result"] = "SKIPPED"
                run["message"] = f"The test host does not support {job.record['name']}."
            else:
                run["status"] = "RUNNING"
                try:
                    self.host(job)
                except Exception as error:  # noqa: BLE001
                    self.violations.append(f"the host raised {error!r}")
                self.keep(job, "TESTSPEC_OUTPUT", "txt", job.console.encode())
                self.keep(job, "CUSTOMER_ARTIFACT", "zip", job.archive or zipped(job.logs))
            job.record |= {"status": "COMPLETED", "deviceMinutes": {"total": 2.5}}
        results = {job.record["result"] for job in self.jobs[run["arn"]]} - {"PASSED"}
        run |= {"result": min(results, default="PASSED"), "status": "COMPLETED"}

    def keep(self, job, kind, extension, content):
        arn = f"{ACCOUNT}:artifact:project/{uuid.uuid4()}"
        self.stored(arn).write_bytes(content)
        artifact = {"arn": arn, "name": kind.title(), "type": kind, "extension": extension}
        self.artifacts.setdefault(job.record["arn"], []).append(artifact | {"url": self.signed(arn)})

    def get_run(self, request):
        return {"run": dict(found(self.runs, request["arn"]))}

    def list_runs(self, request):
        return page("runs", [dict(run) for run in self.runs.values()], request)

    def stop_run(self, request):
        found(self.runs, request["arn"])["status"] = "STOPPING"
        self.released.set()
        return self.get_run(request)

    def list_jobs(self, request):
        return page("jobs", [dict(job.record) for job in found(self.jobs, request["arn"])], request)

    def list_artifacts(self, request):
        files = self.artifacts.get(request["arn"], []) if request["type"] == "FILE" else []
        return page("artifacts", files, request)


def has_host(job):
    device, host = job.record["device"], yaml.safe_load(job.spec.read_bytes()).get("ios_test_host")
    return device["platform"] != "IOS" or int(device["os"].partition(".")[0]) in IOS_OF_HOST[host]


def found(items, arn):
    if arn not in items:
        raise RefusalError("NotFoundException", f"{arn} does not exist")
    return items[arn]


def page(key, items, request):
    start = int(request.get("nextToken", "page0")[4:])
    return {key: items[start : start + 1]} | ({"nextToken": f"page{start + 1}"} if items[start + 1 :] else {})


def matching(filters):
    return [p for p in PHONES if all(p[rule["attribute"].lower()] in rule["values"] for rule in filters)]


def flaw(upload, path):
    """What the farm checks before it accepts an upload."""
    if upload["type"].endswith("_SPEC") and yaml.safe_load(path.read_bytes()).get("version") != 0.1:
        return {"errorCode": "TEST_SPEC_INVALID_YAML_FILE"}
    if upload["type"].endswith("_PACKAGE"):
        with zipfile.ZipFile(path) as package:
            names = package.namelist()
            if "tests/" not in names:
                return {"errorCode": "APPIUM_PYTHON_TEST_PACKAGE_TEST_DIR_MISSING"}
            if not any(re.fullmatch(r"tests/test_\w+\.py", name) for name in names):
                return {"errorCode": "APPIUM_PYTHON_TEST_PACKAGE_INVALID_TEST_FILE_NAME"}
            if "requirements.txt" not in names or b"pytest" not in package.read("requirements.txt"):
                return {"errorCode": "APPIUM_PYTHON_TEST_PACKAGE_REQUIREMENTS_TXT_FILE_MISSING"}
            pinned = re.search(rb"^pytest==(\d+)\.(\d+)", package.read("requirements.txt"), re.MULTILINE)
            if not pinned or (int(pinned[1]), int(pinned[2])) < (2, 8):
                return {"errorCode": "APPIUM_PYTHON_TEST_PACKAGE_INVALID_PYTEST_VERSION"}
    return None


def zipped(logs):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in logs.rglob("*"):
            archive.write(path, f"Host_Machine_Files/$DEVICEFARM_LOG_DIR/{path.relative_to(logs)}")
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    farm: Farm

    def log_message(self, *_):
        pass

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def send(self, status, content=b"", length=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/x-amz-json-1.1")
        self.send_header("Content-Length", str(length or len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        prefix, _, operation = self.headers["X-Amz-Target"].partition(".")
        request = json.loads(self.body())
        self.farm.calls.append((operation, request))
        scope = "/us-west-2/devicefarm/aws4_request"
        if prefix != service_model().metadata["targetPrefix"] or scope not in self.headers["Authorization"]:
            self.farm.violations.append(f"{operation} was not signed for Device Farm in us-west-2")
        try:
            fault = self.farm.fault(operation)
            reply = self.farm.answer(operation, request)
        except RefusalError as error:
            self.send(error.status, json.dumps({"__type": error.code, "message": error.message}).encode())
        else:
            if fault != "lost reply":
                self.send(200, json.dumps(reply).encode())

    def do_PUT(self):
        if "Transfer-Encoding" in self.headers:
            return self.send(501)
        content = self.body()
        if (target := self.storage("PUT")[0]) is not None:
            if self.headers["Content-Type"] != "application/octet-stream":
                return self.send(403)
            target.parent.mkdir(exist_ok=True)
            target.write_bytes(content)
            self.send(200)

    def do_GET(self):
        source, fault = self.storage("GET")
        if source is not None:
            self.send(200, length=source.stat().st_size)
            with source.open("rb") as file:
                shutil.copyfileobj(io.BytesIO(file.read(3)) if fault == "cut" else file, self.wfile)

    def storage(self, method):
        try:
            if SIGNATURE not in self.path:
                raise RefusalError("AccessDenied", status=403)
            if "Authorization" in self.headers:  # S3 takes one way of signing in at a time.
                raise RefusalError("InvalidArgument")
            return self.farm.stored(urlsplit(self.path).path), self.farm.fault(method)
        except RefusalError as error:
            self.send(error.status, f"<Error><Resource>{self.path}</Resource></Error>".encode())
            return None, None
