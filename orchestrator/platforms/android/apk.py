"""What an APK of our app, or an ExecuTorch AAR, says of itself. Neither needs the SDK."""

from __future__ import annotations

import io
import json
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.base import digests, interrupts
from orchestrator.base.errors import UsageError
from orchestrator.base.provenance import QNN_RUNTIME
from orchestrator.platforms.android import project

APPLICATION_ID = "dev.pocketbench.app"
ACTIVITY = f"{APPLICATION_ID}.BenchActivity"
STAMP = "assets/pocketbench-build.json"
ABIS = ("arm64-v8a", "x86_64")
DTYPES = frozenset({"float32", "float64", "float16", "int64", "int32", "int8", "uint8"})
"""The inputs that ExecuTorch's Java API can make."""

LARGEST_PAGE_BYTES = 16 << 10
"""Some phones have had memory pages of this size since Android 15. The others have 4 KB."""
ALIGNMENT_REMEDY = "Build the AAR with NDK r28 or later, or with -DANDROID_SUPPORT_FLEXIBLE_PAGE_SIZES=ON."
LARGEST_STAMP_BYTES = 64 << 10
LARGEST_AAR_MB = 2000
"""Unpacked. A zip's offsets, and so an APK's, end at about twice this."""
LARGEST_JARS_MB = 64
DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError)
"""What reading a damaged zip archive raises."""

QNN_LIBRARY, QUALCOMM_PREFIX = "arm64-v8a/libQnnHtp.so", "/libQnn"

_DELEGATES = {"XnnpackBackend": "xnnpack", "VulkanBackend": "vulkan", "QnnBackend": "qnn"}
_STAMPS = ("runtime", "runtime_version", "aar_sha256", "runtime_commit", QNN_RUNTIME)
_ELF_64 = b"\x7fELF\x02\x01"
_ELF_HEADERS_BYTES = 64 << 10
_ELF_SEGMENT = struct.Struct("<I44xQ")
"""A program header's type and alignment."""
_ELF_LOADED = 1


@dataclass(frozen=True, kw_only=True)
class Aar:
    backends: frozenset[str]
    """By their `--backend` names. They are known by their ids in its libraries."""
    abis: tuple[str, ...]
    alignments: Mapping[str, int]
    """For each native library, as `ABI/NAME`, the largest memory page that it can be loaded on."""


@dataclass(frozen=True, kw_only=True)
class AppId:
    application_id: str
    build_id: str
    backends: frozenset[str]
    """By their `--backend` names."""
    provenance: Mapping[str, str]
    """`runtime` (Maven coordinates) and `runtime_version`; or `aar_sha256`, and perhaps `runtime_commit`."""
    flavour: str = project.STOCK
    abis: tuple[str, ...] = field(compare=False)
    alignments: Mapping[str, int] = field(default_factory=dict, compare=False)
    """As in `Aar`. Those of a stock runtime are not known before the build."""
    missing: tuple[str, ...] = field(default=(), compare=False)
    """What the app calls and its runtime lacks. Only the build finds that out."""

    def stamp(self) -> str:
        """The text of `STAMP`."""
        names = {"application_id": self.application_id, "build_id": self.build_id, "flavour": self.flavour}
        lists = {"backends": sorted(self.backends), "missing": self.missing}
        return json.dumps({**names, **lists, **self.provenance}, indent=2) + "\n"


def opened(path: Path) -> AbstractContextManager[zipfile.ZipFile]:
    """An APK to read from. Damage that the block meets becomes a `UsageError`."""
    return _opened(path, "bad-apk", "an APK of the pocketbench app", "`pocketbench app build`")


def read(path: Path) -> AppId:
    with opened(path) as archive:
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
            flavour=str(stamp.get("flavour", project.STOCK)),
            abis=_abis(archive, "lib"),
            alignments=_alignments(archive, "lib"),
            missing=tuple(map(str, stamp.get("missing", ()))),
            provenance={name: str(stamp[name]) for name in _STAMPS if name in stamp},
        )


_aars: dict[str, Aar] = {}


def read_aar(path: Path) -> Aar:
    """Check a whole AAR. The answer is remembered, since it means unpacking all of it."""
    with _opened(
        path, "bad-aar", "an ExecuTorch AAR", "ExecuTorch's scripts/build_android_library.sh"
    ) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > LARGEST_AAR_MB << 20:
            raise ValueError(f"it holds more than {LARGEST_AAR_MB} MB")
        if (key := digests.digest(path)) not in _aars:
            abis = _abis(archive, "jni")
            if archive.testzip() or any(zipfile.ZipFile(io.BytesIO(jar)).testzip() for jar in _jars(archive)):
                raise zipfile.BadZipFile
            alignments = _alignments(archive, "jni")
            if any(f"{abi}/libexecutorch.so" not in alignments for abi in abis):
                raise ValueError("its libexecutorch.so is not a 64-bit shared library")
            ids = _ids_in(archive, "jni", [*_DELEGATES, *project.settings().phone_libraries])
            backends = frozenset(_DELEGATES.get(name, name) for name in ids)
            _aars[key] = Aar(backends=backends, abis=abis, alignments=alignments)
        return _aars[key]


_delegates: dict[tuple[str, str], bool] = {}


def has_delegate(path: Path, folder: str, delegate_id: str) -> bool:
    """Whether the libraries of an AAR or an APK hold this id, as the one that registers the delegate must."""
    if (key := (digests.digest(path), delegate_id)) not in _delegates:
        with opened(path) as archive:
            _delegates[key] = bool(delegate_id and _ids_in(archive, folder, [delegate_id]))
    return _delegates[key]


def require_library(path: Path, library: str) -> None:
    """Check an AAR of native libraries, which must have this `ABI/NAME`."""
    with _opened(path, "bad-aar", "an AAR of native libraries", "its publisher's build") as archive:
        if sum(entry.file_size for entry in archive.infolist()) > LARGEST_AAR_MB << 20 or archive.testzip():
            raise zipfile.BadZipFile
        archive.getinfo(f"jni/{library}")


def jars(aar: Path) -> list[bytes]:
    with zipfile.ZipFile(aar) as archive:
        return _jars(archive)


def libraries(archive: zipfile.ZipFile, folder: str, abi: str) -> list[zipfile.ZipInfo]:
    """The native libraries of one ABI. `folder` is `jni` in an AAR, and `lib` in an APK."""
    return [e for e in archive.infolist() if re.fullmatch(rf"{folder}/{abi}/[\w+.-]+\.so", e.filename)]


def refuse_misaligned(app: AppId, source: object, page_bytes: int, phones: str, abi: str = "") -> None:
    """Raise unless the app's libraries, or those of one ABI, load on `phones`, whose pages have this size."""
    for name, alignment in app.alignments.items():
        if name.startswith(abi) and alignment < page_bytes:
            raise UsageError(
                "aar-misaligned",
                f"{name} in {source} is aligned for memory pages of {alignment >> 10} KB, so it cannot load "
                f"on {phones}, whose pages have {page_bytes >> 10} KB.",
                "Pass a newer --qnn-version." if QUALCOMM_PREFIX in name else ALIGNMENT_REMEDY,
            )


def _jars(archive: zipfile.ZipFile) -> list[bytes]:
    bundled = (entry for entry in archive.infolist() if re.fullmatch(r"libs/[^/]+\.jar", entry.filename))
    entries = [archive.getinfo("classes.jar"), *bundled]
    if sum(entry.file_size for entry in entries) > LARGEST_JARS_MB << 20:
        raise ValueError(f"its classes take more than {LARGEST_JARS_MB} MB")
    return [archive.read(entry) for entry in entries]


def _abis(archive: zipfile.ZipFile, folder: str) -> tuple[str, ...]:
    found = tuple(abi for abi in ABIS if f"{folder}/{abi}/libexecutorch.so" in archive.namelist())
    if not found:
        raise ValueError(f"it has no libexecutorch.so for {' or '.join(ABIS)}")
    return found


def _ids_in(archive: zipfile.ZipFile, folder: str, ids: Sequence[str]) -> set[str]:
    """A delegate may have a library of its own, as QNN's and MediaTek's do."""
    wanted, found = {name: name.encode() + b"\0" for name in ids}, set[str]()
    overlap = max(map(len, wanted.values()))
    for library in libraries(archive, folder, _abis(archive, folder)[0]):
        with archive.open(library) as file:
            text = b""
            while block := file.read(1 << 20):
                interrupts.check()
                text = text[-overlap:] + block
                found.update(name for name, spelled in wanted.items() if spelled in text)
    return found


def _alignments(archive: zipfile.ZipFile, folder: str) -> dict[str, int]:
    found = {}
    for entry in (entry for abi in _abis(archive, folder) for entry in libraries(archive, folder, abi)):
        with archive.open(entry) as file:
            head = file.read(_ELF_HEADERS_BYTES)
        # An NPU's own code comes as 32-bit libraries, which the phone's CPU never loads.
        if head.startswith(_ELF_64):
            name = entry.filename.removeprefix(f"{folder}/")
            found[name] = _alignment(head, name)
    return found


def _alignment(head: bytes, name: str) -> int:
    """The least alignment of the segments that are loaded, from the start of a 64-bit ELF file."""
    with suppress(struct.error, OverflowError):
        start, size, count = struct.unpack_from("<32xQ14xHH", head)
        segments = [_ELF_SEGMENT.unpack_from(head, start + number * size) for number in range(count)]
        if loaded := [alignment for kind, alignment in segments if kind == _ELF_LOADED]:
            return int(min(loaded))
    raise ValueError(f"its {name} is damaged")


@contextmanager
def _opened(path: Path, problem: str, what: str, maker: str) -> Iterator[zipfile.ZipFile]:
    try:
        if not path.is_file():
            raise ValueError("there is no such file")
        with zipfile.ZipFile(path) as archive:
            yield archive
    except DAMAGED:
        cause = "it is not a zip archive, or is damaged or cut short"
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
