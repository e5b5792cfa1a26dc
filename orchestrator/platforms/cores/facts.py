"""What a snapshot's files say of each CPU. Any of them may be missing, empty or at odds with another."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from orchestrator.platforms.cores.snapshot import ATOMS, CPUS

MAX_CPUS = 4096
Part = tuple[int, int]

_PER_CPU = re.compile(rf"{CPUS}/cpu([0-9]{{1,4}})/(.+)")


@dataclass
class Cpu:
    part: Part | None = None
    capacity: int | None = None
    khz: int | None = None
    package: frozenset[int] | None = None
    """The CPUs of its hardware cluster, where the kernel tells clusters apart."""
    model: str | None = None
    atom: bool | None = None
    """On a hybrid Intel chip, whether it is an efficiency core."""
    online: bool = True
    second_thread: bool = False


@dataclass(frozen=True)
class Facts:
    cpus: dict[int, Cpu]
    counted: bool
    """The kernel listed its CPUs, so none is missing for being offline."""
    common_part: Part | None
    """Old kernels print one part after all the processors: that of whichever core did the reading."""


def read(files: Mapping[str, str]) -> Facts:
    cpus: dict[int, Cpu] = defaultdict(Cpu)
    common_part = _read_cpuinfo(files.get("/proc/cpuinfo", ""), cpus)
    own: dict[int, dict[str, str]] = defaultdict(dict)
    for path, text in files.items():
        if (found := _PER_CPU.fullmatch(path)) and int(found[1]) < MAX_CPUS and text.strip():
            own[int(found[1])][found[2]] = text.strip()
    listed = cpu_list(files.get(f"{CPUS}/present", "")) or cpu_list(files.get(f"{CPUS}/possible", ""))
    domains, packages = set(), set()
    for number, texts in own.items():
        domain = cpu_list(texts.get("cpufreq/related_cpus", ""))
        domains.add(domain)
        packages.add(cpu_list(texts.get("topology/core_siblings_list", "")))
        # A cpufreq folder that does not list its own CPU was left behind by hot-plugging.
        _read_sysfs(number, texts, cpus[number], own_clock=not domain or number in domain)

    numbers = listed or frozenset(range(max((*cpus, *frozenset().union(*domains)), default=-1) + 1))
    online, atoms = cpu_list(files.get(f"{CPUS}/online", "")), cpu_list(files.get(ATOMS, ""))
    cpus = {number: cpus[number] for number in sorted(numbers)}
    for number, cpu in cpus.items():
        cpu.online = not online or number in online
        cpu.atom = number in atoms if atoms else None
    # On most new chips a package is every core or only one, which says nothing.
    packages = {package for package in packages if 1 < len(package & numbers) < len(numbers)}
    for package in sorted(packages, key=sorted):
        for number in package & numbers:
            cpus[number].package = package
    for group in (*sorted(domains, key=sorted), *sorted(packages, key=sorted)):
        _share([cpus[number] for number in group & numbers])
    return Facts(cpus, bool(listed), common_part)


def cpu_list(text: str) -> frozenset[int]:
    """`0-3,6` or `0 1 2 3`."""
    numbers: set[int] = set()
    for first, last in set(re.findall(r"\b([0-9]{1,4})(?:-([0-9]{1,4}))?\b", text[: 6 * MAX_CPUS])):
        numbers.update(range(int(first), min(int(last or first) + 1, MAX_CPUS)))
    return frozenset(numbers)


def _read_cpuinfo(text: str, cpus: dict[int, Cpu]) -> Part | None:
    number, implementer, parts, processors = None, None, [], 0
    for line in text.splitlines():
        key, _, value = (side.strip() for side in line.partition(":"))
        if key == "processor" and (found := _integer(value)) is not None and found < MAX_CPUS:
            number, processors = found, processors + 1
            cpus.setdefault(number, Cpu())
        elif key == "CPU implementer":
            implementer = _integer(value, 16)
        elif key == "CPU part" and implementer and (part := _integer(value, 16)) is not None:
            parts.append((number or 0, (implementer, part)))
        elif key == "model name" and number is not None:
            cpus[number].model = " ".join(value.split())[:80]
    if len(parts) == 1 and processors > 1 and parts[0][0] == number:
        return parts[0][1]
    for owner, named in parts:
        cpus[owner].part = named
    return None


def _read_sysfs(number: int, texts: Mapping[str, str], cpu: Cpu, own_clock: bool) -> None:
    if midr := _integer(texts.get("regs/identification/midr_el1", ""), 16):
        cpu.part = (midr >> 24 & 0xFF, midr >> 4 & 0xFFF)
    cpu.capacity = _integer(texts.get("cpu_capacity", "")) or None
    if own_clock:
        steps = re.findall(r"^([0-9]{1,10}) ", texts.get("cpufreq/stats/time_in_state", ""), re.MULTILINE)
        cpu.khz = (
            _integer(texts.get("cpufreq/cpuinfo_max_freq", "")) or max(map(int, steps), default=0) or None
        )
    cpu.second_thread = min(cpu_list(texts.get("topology/thread_siblings_list", "")), default=number) < number


def _share(group: Iterable[Cpu]) -> None:
    """An offline core shows nothing, but is like the others of its clock domain if those all agree."""
    for name in ("part", "capacity", "khz", "model"):
        values = {getattr(cpu, name) for cpu in group} - {None}
        if len(values) == 1:
            for cpu in group:
                setattr(cpu, name, *values)


def _integer(text: str, base: int = 10) -> int | None:
    pattern = r"[0-9]{1,10}" if base == 10 else r"(0x)?[0-9a-fA-F]{1,16}"
    return int(text, base) if re.fullmatch(pattern, text) else None
