"""What a .pte's NPU delegates were compiled for, from their compile specs.

Field numbers follow ExecuTorch's qc_compiler_spec.fbs and Samsung's compile_options_def.fbs.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from orchestrator.base import chips
from orchestrator.base.chips import Target
from orchestrator.export.flatbuffer import Malformed, Reader, Table

MAKERS = {"QnnBackend": chips.QUALCOMM, "NeuropilotBackend": chips.MEDIATEK, "EnnBackend": chips.SAMSUNG}
MAX_SPEC_BYTES = 64 << 10
"""Qualcomm's takes about 200."""
PROCESSORS = {1: chips.GPU, 2: chips.NPU, 3: "dsp", 4: "lpai"}
NPU_MODES = (
    "default", "sustained_high_performance", "burst", "high_performance", "power_saver", "low_power_saver",
    "high_power_saver", "low_balanced", "balanced",
)  # fmt: skip
GPU_MODES = ("high", "normal", "low")

# BackendDelegate; CompileSpec
ID, COMPILE_SPECS, KEY, VALUE = 0, 2, 0, 1
# QnnExecuTorchOptions
SOC_INFO, BACKEND_OPTIONS, ONLINE_PREPARE, PROFILE_LEVEL = 0, 1, 4, 6
# SocInfo; HtpInfo
SOC_MODEL, HTP_INFO, HTP_ARCH = 0, 1, 0
# QnnExecuTorchBackendOptions, and the two tables of options in it
BACKEND_TYPE, HTP_OPTIONS, GPU_OPTIONS = 0, 1, 2
HTP_MODE, HTP_PRECISION, GPU_MODE = 1, 2, 0


def target(reader: Reader, delegate: Table) -> Target | None:
    """None for a delegate that is no chip maker's. Raises `Malformed`."""
    if (maker := MAKERS.get(delegate.text(ID))) is None:
        return None
    for spec in delegate.tables(COMPILE_SPECS):
        match maker, spec.text(KEY):
            case chips.QUALCOMM, "qnn_compile_spec":
                return _qualcomm(_nested(reader, spec))
            case chips.MEDIATEK, "platform-config" if re.fullmatch(r"[\w-]{1,32}", spec.text(VALUE)):
                return _named(maker, spec.text(VALUE).upper())
            case chips.SAMSUNG, "enn_compile_options" if number := _nested(reader, spec).number(0, "i"):
                return _named(maker, f"S5E{number}")
    return Target(maker=maker)


def combined(targets: Sequence[Target]) -> Target | None:
    """For a whole file. It needs the newest chip that any of its parts does."""
    if not targets:
        return None
    return replace(
        max(targets, key=lambda each: (not each.compiles_on_load, each.generation or 0)),
        processor=_each(each.processor for each in targets),
        power_mode=_each(each.power_mode for each in targets) or None,
        quantized=any(each.quantized for each in targets),
        profiles=any(each.profiles for each in targets),
    )


def _each(values: Iterable[str | None]) -> str:
    return "+".join(sorted(set(filter(None, values))))


def _named(maker: str, chip: str) -> Target:
    return Target(maker=maker, chip=chip, generation=chips.generation(chip))


def _nested(reader: Reader, spec: Table) -> Table:
    """A spec's value is a flatbuffer of its own, whose offsets must stay inside it."""
    start, size = spec.span(VALUE)
    if size > MAX_SPEC_BYTES:
        raise Malformed(f"a compile spec has over {MAX_SPEC_BYTES:,} bytes")
    reader.spend(size >> 6)
    return Reader(reader.data[start : start + size]).root()


def _qualcomm(options: Table) -> Target:
    soc, backend = options.table(SOC_INFO), options.table(BACKEND_OPTIONS)
    if soc is None or backend is None:
        raise Malformed("its QNN compile spec names no chip or no processor")
    model, kind, htp = soc.number(SOC_MODEL, "i"), backend.number(BACKEND_TYPE, "i"), soc.table(HTP_INFO)
    chip, usual_arch = chips.QUALCOMM_CHIPS.get(model, (f"soc_{model}" if model else None, None))
    found = Target(
        maker=chips.QUALCOMM,
        chip=chip,
        processor=PROCESSORS.get(kind, f"type_{kind}"),
        profiles=options.number(PROFILE_LEVEL, "i") > 0,
        compiles_on_load=options.number(ONLINE_PREPARE, "B") != 0,
    )
    if found.processor == chips.NPU:
        found = replace(found, generation=(htp and htp.number(HTP_ARCH, "i")) or usual_arch)
        if settings := backend.table(HTP_OPTIONS):
            mode = _mode(NPU_MODES, settings.number(HTP_MODE, "i"))
            return replace(found, power_mode=mode, quantized=settings.number(HTP_PRECISION, "i") == 0)
    if found.processor == chips.GPU and (settings := backend.table(GPU_OPTIONS)):
        return replace(found, power_mode=_mode(GPU_MODES, settings.number(GPU_MODE, "i")))
    return found


def _mode(names: Sequence[str], number: int) -> str:
    return names[number] if 0 <= number < len(names) else f"mode_{number}"
