"""The rules: which CPUs form a cluster, and which clusters are performant.

No rule looks at the name of a phone or a chip. CPUs with the same design, capacity, top frequency and
hardware cluster form a cluster, and an offline core takes these from the others in its clock domain. A known
design decides its cluster's kind. If all cores are alike, or all are efficiency cores, they all count.

Any other cluster's kind is a guess, and the answer is then not `certain`. Nor is it where a whole cluster is
offline, or where the kernel's list of CPUs is missing. Old kernels print one design for all cores, which is
believed only if nothing else tells the cores apart. The first Kryo's slower cores are its big design at a
lower clock; they count as efficiency cores, but never for certain.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from orchestrator.platforms.cores import facts, parts
from orchestrator.platforms.cores.facts import Cpu, Part

Kind = Literal["efficiency", "performance"]

SMALL_CAPACITY = 0.5
"""An unknown design with less than this share of the top capacity is taken for an efficiency core."""
SMALL_CLOCK = 0.8
"""The same for the clock. Two clusters of one design are usually closer than this."""


@dataclass(frozen=True, kw_only=True)
class Cluster:
    cpus: tuple[int, ...]
    cores: int
    """Fewer than `cpus` where a core has two threads."""
    kind: Kind
    name: str | None = None
    capacity: int | None = None
    max_frequency_khz: int | None = None
    online: bool = True
    """At least one of its CPUs is."""
    guessed: bool = False


@dataclass(frozen=True)
class Layout:
    clusters: tuple[Cluster, ...]
    doubts: tuple[str, ...] = ()
    """Each guess that was made, in words."""

    @property
    def cores(self) -> int:
        return sum(cluster.cores for cluster in self.clusters)

    @property
    def performant_cores(self) -> int:
        """Online or not. On a chip that has only efficiency cores, all of them."""
        return sum(c.cores for c in self.clusters if c.kind == "performance") or self.cores or 1

    @property
    def certain(self) -> bool:
        return not self.doubts

    @property
    def default_threads(self) -> int:
        """Never every core: the pool's threads spin, so one that the system displaces stalls all the rest."""
        return max(1, min(self.performant_cores, self.cores - 1))

    def to_json(self) -> dict[str, Any]:
        return {
            "performant_cores": self.performant_cores,
            "clusters": [{**asdict(cluster), "cpus": list(cluster.cpus)} for cluster in self.clusters],
            "certain": self.certain,
            "cores": self.cores,
            "default_threads": self.default_threads,
        }


@dataclass(frozen=True)
class _Group:
    cpus: tuple[int, ...]
    like: Cpu
    kind: Kind | None
    """None until a rule has settled it."""


def analyze(snapshot: Mapping[str, Any]) -> Layout:
    known = facts.read(snapshot.get("files") or {})
    if not known.cpus:
        return _from_sysctl(snapshot.get("props") or {})
    groups = _group(known.cpus)
    uniform = _uniform(groups)
    if uniform and known.common_part:
        groups = [
            _Group(g.cpus, like := replace(g.like, part=known.common_part), _kind(like)) for g in groups
        ]
    doubts = [] if known.counted else ["the kernel's list of CPUs is missing, so offline cores may be too"]
    clusters = []
    for group in groups:
        where = f"CPU{'s' * (len(group.cpus) > 1)} {cpu_ranges(group.cpus)}"
        online = any(known.cpus[number].online for number in group.cpus)
        guessed = group.kind is None and not uniform
        if not online:
            doubts.append(f"the whole cluster of {where} is offline")
        elif guessed and group.like.part:
            doubts.append(f"the design of {where} ({_name(group.like)}) is not a known one")
        elif guessed:
            doubts.append(f"the files do not name the design of {where}")
        elif group.like.part in parts.DISPUTED and not uniform:
            doubts.append(f"the design of {where} ({_name(group.like)}) is a big one at a low clock")
        clusters.append(
            Cluster(
                cpus=group.cpus,
                cores=sum(not known.cpus[number].second_thread for number in group.cpus),
                kind=_guess(group, groups, known.common_part) if guessed else group.kind or "performance",
                name=_name(group.like),
                capacity=group.like.capacity,
                max_frequency_khz=group.like.khz,
                online=online,
                guessed=guessed,
            )
        )
    return Layout(tuple(clusters), tuple(doubts))


def cpu_ranges(cpus: Sequence[int]) -> str:
    """`0-3,6`, from sorted numbers."""
    members = set(cpus)
    firsts, lasts = ([n for n in cpus if n + step not in members] for step in (-1, 1))
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def _group(cpus: Mapping[int, Cpu]) -> list[_Group]:
    members: dict[tuple[Any, ...], list[int]] = {}
    for number, cpu in cpus.items():
        members.setdefault((cpu.part, cpu.capacity, cpu.khz, cpu.package, cpu.atom), []).append(number)
    return [_Group(tuple(ns), cpus[ns[0]], _kind(cpus[ns[0]])) for ns in members.values()]


def _kind(cpu: Cpu) -> Kind | None:
    design = parts.design(*cpu.part) if cpu.part else None
    efficiency = design.efficiency if design else cpu.atom
    return None if efficiency is None else "efficiency" if efficiency else "performance"


def _name(cpu: Cpu) -> str | None:
    if not cpu.part:
        return cpu.model
    design = parts.design(*cpu.part)
    return design.name if design else f"part {cpu.part[1]:#05x} of implementer {cpu.part[0]:#04x}"


def _uniform(groups: Sequence[_Group]) -> bool:
    """Whether the files show that all cores are alike. Then all count, whatever their design."""
    like = groups[0].like
    # An x86 virtual machine shows only a model name. On Arm, that is no more than the architecture.
    named = like.model and not like.model.upper().startswith(("ARM", "AARCH"))
    return len(groups) == 1 and bool(like.part or like.capacity or like.khz or named)


def _guess(group: _Group, groups: Sequence[_Group], common_part: Part | None) -> Kind:
    like = group.like
    small = [other for other in groups if other.kind == "efficiency"]
    big = [other for other in groups if other.kind == "performance"]
    if any(_ratio(like, other.like, 0) >= 1 for other in big):
        return "performance"
    if not (like.capacity or like.khz):
        return _guess_by_place(group, groups)
    if small:
        ratios = [_ratio(like, other.like, 1) for other in small]
        later = all(other.cpus[0] < group.cpus[0] for other in small)
        return "performance" if min(ratios) > 1 or (later and min(ratios) == 1) else "efficiency"
    common = _kind(Cpu(common_part))
    measured = [other.like for other in groups if other.like.capacity or other.like.khz]
    if len(measured) == 1 and len(groups) > 1:
        return common or "efficiency"  # The cluster that stays online is the small one.
    if any(_ratio(other, like, 1) < 1 for other in measured):
        return "performance"
    limit = SMALL_CAPACITY if like.capacity else SMALL_CLOCK
    return "efficiency" if any(_ratio(like, other, 1) < limit for other in measured) else "performance"


def _guess_by_place(group: _Group, groups: Sequence[_Group]) -> Kind:
    """For a cluster with no capacity or clock. Slow clusters are numbered first, and groups are in order."""
    small = [other for other in groups if other.kind == "efficiency"]

    def looks_big(other: _Group) -> bool:
        # A design that the table lacks is most often a maker's own big core, or a newer one of Arm's.
        is_new_design = other.kind is None and other.like.part not in (None, groups[0].like.part)
        after_small = all(each.cpus[0] < other.cpus[0] for each in small)
        return other.kind == "performance" or (is_new_design and after_small)

    if any(looks_big(other) for other in groups if other.cpus[0] <= group.cpus[0]):
        return "performance"
    # A lone core of hidden design after small ones is more likely a low-power companion than a prime core.
    last = all(other.cpus[0] < group.cpus[-1] for other in groups if other is not group)
    return "performance" if last and (len(group.cpus) > 1 or not small) else "efficiency"


def _ratio(one: Cpu, other: Cpu, unknown: float) -> float:
    """Speed over speed: by capacity where both have one, else by clock."""
    if one.capacity and other.capacity:
        return one.capacity / other.capacity
    return one.khz / other.khz if one.khz and other.khz else unknown


def _from_sysctl(props: Mapping[str, Any]) -> Layout:
    def count(name: str) -> int:
        text = str(props.get(name))
        return min(int(text), facts.MAX_CPUS) if re.fullmatch(r"[0-9]{1,9}", text) else 0

    clusters: list[Cluster] = []
    # Level 0 is the fastest, while macOS numbers the slow CPUs first.
    for level in reversed(range(min(count("hw.nperflevels"), 8))):
        if cores := count(f"hw.perflevel{level}.physicalcpu"):
            name, first = str(props.get(f"hw.perflevel{level}.name") or ""), sum(c.cores for c in clusters)
            kind: Kind = "efficiency" if (name == "Efficiency" if name else level) else "performance"
            cpus = tuple(range(first, first + cores))
            clusters.append(Cluster(cpus=cpus, cores=cores, kind=kind, name=name or None))
    if clusters:
        return Layout(tuple(clusters))
    if cpus := tuple(range(count("hw.ncpu"))):
        whole = Cluster(
            cpus=cpus, cores=count("hw.physicalcpu") or len(cpus), kind="performance", guessed=True
        )
        return Layout((whole,), ("only the number of CPUs is known",))
    return Layout((), ("nothing about the CPUs could be read",))
