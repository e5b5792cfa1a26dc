"""Makes this installation look like that of another machine."""

import sys
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES

from packaging import tags

# The compiled parts that matter here, as the wheels of ExecuTorch 1.5.1 name them.
WINDOWS_WHEEL = ["data/bin/flatc.exe", f"extension/pybindings/_C{EXTENSION_SUFFIXES[0]}"]
UNIX_WHEEL = [
    "data/bin/flatc",
    f"extension/pybindings/_C{EXTENSION_SUFFIXES[0]}",
    f"extension/llm/runner/_llm_runner{EXTENSION_SUFFIXES[0]}",
]
EXTRA = ("executorch", "torch", "torchao", "torchvision", "safetensors", "huggingface_hub", "coremltools")


def install_extra(monkeypatch, folder, wheel, coremltools_marker='python_version >= "3"'):
    """Put an empty `export` extra ahead of any real one. Its ExecuTorch has the files that `wheel` lists."""
    for name in EXTRA:
        version = metadata.version(name) if any(metadata.distributions(name=name)) else "1.5.1"
        (folder / name).mkdir(parents=True)
        (folder / name / "__init__.py").write_text("raise AssertionError('imported')", "utf-8")
        (info := folder / f"{name}-{version}.dist-info").mkdir()
        needs = f"Requires-Dist: coremltools==9.0; {coremltools_marker}\n" if name == "executorch" else ""
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{needs}", "utf-8")
        monkeypatch.delitem(sys.modules, name, raising=False)
    # Every wheel has the runner's Python half, whether or not it has the compiled one.
    for name in (*wheel, "extension/llm/runner/__init__.py", "extension/llm/runner/_llm_runner.pyi"):
        (path := folder / "executorch" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    monkeypatch.syspath_prepend(folder)


def uninstall(monkeypatch, *names):
    installed_version = metadata.version

    def version(name):
        if name in names:
            raise metadata.PackageNotFoundError(name)
        return installed_version(name)

    monkeypatch.setattr(metadata, "version", version)
    for name in names:
        monkeypatch.setitem(sys.modules, name, None)


def use_python(monkeypatch, abi, platforms):
    """`platforms` are the wheel tags that it accepts, the nearest first."""
    accepted = [tags.Tag(abi.removesuffix("t"), abi, platform) for platform in platforms]
    monkeypatch.setattr(tags, "sys_tags", lambda: iter(accepted))
