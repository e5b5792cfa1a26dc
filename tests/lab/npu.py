"""A Snapdragon for a virtual phone, a stand-in for Qualcomm's libraries, and files for both.

Nothing here is Qualcomm's: each library is an ELF header under the real file's name.
"""

import io
import re
import zipfile

from tests.export import handmade
from tests.export.handmade import Field, vector
from tests.lab import sdk

ARTIFACT = "com.qualcomm.qti:qnn-runtime"
VERSIONS = {"2.37.0": (68, 69, 73, 75, 79), "2.42.0": (68, 69, 73, 75, 79, 81)}
"""The architectures that each version serves."""
CHIPS = {
    "SM8350": (30, 68), "SM8450": (36, 69), "SM8475": (42, 69), "SM8550": (43, 73), "SM8650": (57, 75),
    "SM8750": (69, 79), "SM8845": (97, 81), "SM8850": (87, 81),
}  # fmt: skip
"""Each chip's number and architecture in ExecuTorch's qc_schema.py."""
BURST, POWER_SAVER = 2, 4
GPU, NPU = 1, 2


def soc(model):
    """The settings of a phone with this chip. One that is not in `CHIPS` has no NPU of Qualcomm's."""
    arch = CHIPS.get(re.sub(r"(?<=\d{4}).*", "", model), (None, None))[1]
    return {"props": {"ro.soc.model": model}, "npu_arch": arch}


def libraries(version):
    """The bytes of a qnn-runtime AAR. The NPU's own code is 32-bit, for the Hexagon."""
    files = dict.fromkeys(("Htp", "HtpPrepare", "System", "Gpu"), sdk.elf_headers())
    for arch in VERSIONS[version]:
        files[f"HtpV{arch}Stub"] = sdk.elf_headers()
        files[f"HtpV{arch}Skel"] = b"\x7fELF\x01\x01\x01" + bytes(9) + b"\x03\x00\xa4\x00" + bytes(32)
    with zipfile.ZipFile(aar := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(f"jni/arm64-v8a/libQnn{name}.so"), content)
    return aar.getvalue()


def compile_spec(chip="SM8650", mode=BURST, processor=NPU, online_prepare=False, profile_level=0):
    """A QnnExecuTorchOptions."""
    number, arch = CHIPS[chip]
    settings = {1: {1: Field("i", mode)}} if processor == NPU else {2: {0: Field("i", mode)}}
    options = {
        0: {0: Field("i", number), 1: {0: Field("i", arch)}},
        1: {0: Field("i", processor), **settings},
        4: Field("?", online_prepare),
        6: Field("i", profile_level),
    }
    return handmade.flatbuffer(options, b"")


def delegate(name="QnnBackend", key="qnn_compile_spec", value=None, **options):
    value = compile_spec(**options) if value is None else value
    return {0: name, 1: {0: Field("b", 1)}, 2: [{0: key, 1: vector("B", *value)}]}


def program(*delegates, operators=(), methods=("forward",), constants=None):
    """A .pte whose methods are all one `plan`."""
    return handmade.file([{0: name, **plan(*delegates, operators=operators)} for name in methods], constants)


def plan(*delegates, operators=()):
    """A method that calls each delegate and then each operator. Its blob is empty, so it computes nothing."""
    delegates, names = list(delegates or [delegate()]), list(dict.fromkeys(operators))
    steps = [(2, index) for index in range(len(delegates))] + [(1, names.index(name)) for name in operators]
    return {
        2: [handmade.tensor(1, 4), handmade.tensor(1, 4)],
        3: vector("i", 0),
        4: vector("i", 1),
        5: [{2: [{0: Field("B", kind), 1: {0: Field("i", index)}} for kind, index in steps]}],
        6: [{0: name, 1: "out"} for name in names],
        7: delegates,
    }


def relabelled(data, name, specs=()):
    """A real .pte with another id, and these (key, value) specs, for each delegate that is not Vulkan's.

    An XNNPACK file that is relabelled as QNN's computes real outputs in the lab, which labels it back.
    """
    from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
    from executorch.exir.backend.compile_spec_schema import CompileSpec

    file = deserialize_pte_binary(data)
    for each in (each for plan in file.program.execution_plan for each in plan.delegates):
        if each.id != "VulkanBackend":
            each.id, each.compile_specs = name, [CompileSpec(key, value) for key, value in specs]
    return bytes(serialize_pte_binary(file, extract_delegate_segments=True))


def from_xnnpack(data, **options):
    return relabelled(data, "QnnBackend", [("qnn_compile_spec", compile_spec(**options))])
