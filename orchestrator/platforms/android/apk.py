"""What an APK of our app, or an ExecuTorch AAR, says of itself. Neither needs the SDK."""

from __future__ import annotations

import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import UsageError

APPLICATION_ID = "dev.pocketbench.app"
ACTIVITY = f"{APPLICATION_ID}.BenchActivity"
STAMP = "assets/pocketbench-build.json"
ABIS = ("arm64-v8a", "x86_64")
DTYPES = frozenset({"float32", "float64", "float16", "int64", "int32", "int8", "uint8"})
"""The inputs that ExecuTorch's Java API can make."""

LARGEST_STAMP_BYTES = 64 << 10
LARGEST_LIBRARY_BYTES = 2 << 30

_DELEGATES = {b"XnnpackBackend": "xnnpack", b"VulkanBackend": "vulkan"}
_STAMPS = ("runtime", "runtime_version", "aar_sha256", "runtime_commit")


@dataclass(frozen=True, kw_only=True)
class AppId:
    application_id: str
    build_id: str
    backends: frozenset[str]
    """By their `--backend` names."""
    abis: tuple[str, ...]
    provenance: Mapping[str, str]
    """`runtime` (Maven coordinates) and `runtime_version`; or `aar_sha256`, and perhaps `runtime_commit`."""

    def stamp(self) -> str:
        """The text of `STAMP`."""
        names = {"application_id": self.application_id, "build_id": self.build_id}
        return json.dumps({**names, "backends": sorted(self.backends), **self.provenance}, indent=2) + "\n"


def read(path: Path) -> AppId:
    with _opened(path, "bad-apk", "an APK of the pocketbench app", "`pocketbench app build`") as archive:
        with archive.open(STAMP) as file:
            stamp = json.loads(file.read(LARGEST_STAMP_BYTES))
        # Both ids go into commands on the phone.
        if not (
            re.fullmatch(rf"{re.escape(APPLICATION_ID)}(\.[a-z][a-z0-9]{{0,30}})?", stamp["application_id"])
            and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.+-]{0,99}", stamp["build_id"])
        ):
            raise ValueError("its application id or its build id is malformed")
        return AppId(
            application_id=stamp["application_id"],
            build_id=stamp["build_id"],
            backends=frozenset(map(str, stamp["backends"])),
            abis=tuple(_libraries(archive, "lib")),
            provenance={name: str(stamp[name]) for name in _STAMPS if name in stamp},
        )


def read_aar(path: Path) -> tuple[frozenset[str], tuple[str, ...]]:
    """An AAR's backends, which are known by the names in its library, and its ABIs."""
    with _opened(
        path, "bad-aar", "an ExecuTorch AAR", "ExecuTorch's scripts/build_android_library.sh"
    ) as archive:
        archive.getinfo("classes.jar")
        libraries = _libraries(archive, "jni")
        library = next(iter(libraries.values()))
        if library.file_size > LARGEST_LIBRARY_BYTES:
            raise ValueError(f"its library is larger than {LARGEST_LIBRARY_BYTES >> 30} GB")
        found: set[str] = set()
        with archive.open(library) as file:
            text = b""
            while block := file.read(1 << 20):
                text = text[-32:] + block
                found.update(backend for name, backend in _DELEGATES.items() if name + b"\0" in text)
        return frozenset(found), tuple(libraries)


def _libraries(archive: zipfile.ZipFile, folder: str) -> dict[str, zipfile.ZipInfo]:
    names = {abi: f"{folder}/{abi}/libexecutorch.so" for abi in ABIS}
    found = {abi: archive.getinfo(name) for abi, name in names.items() if name in archive.namelist()}
    if not found:
        raise ValueError(f"it has no libexecutorch.so for {' or '.join(ABIS)}")
    return found


@contextmanager
def _opened(path: Path, problem: str, what: str, maker: str) -> Iterator[zipfile.ZipFile]:
    try:
        if not path.is_file():
            raise ValueError("there is no such file")
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError):
        cause = "it is not a zip archive, or is cut short"
    except KeyError as error:
        missing = re.search(r"'(.*)'", str(error))
        cause = f"it has no {missing[1] if missing else 'stamp'}"
    except (json.JSONDecodeError, UnicodeError, TypeError, RecursionError):
        cause = "its stamp is malformed"
    except (ValueError, OSError, RuntimeError) as error:
        cause = str(error)
    else:
        return
    raise UsageError(problem, f"{path} is not {what}: {cause}. Make one with {maker}.")
