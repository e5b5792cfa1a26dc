"""The one check that guards our use of ExecuTorch's and PyTorch's private names."""

from importlib import metadata

from orchestrator.base.installation import DISTRIBUTION


def installed() -> bool:
    """Whether both are the releases that pyproject.toml pins. With any other, take the public route."""
    pins = {line.partition(";")[0].strip() for line in metadata.requires(DISTRIBUTION) or ()}
    return all(
        f"{name}=={metadata.version(name).partition('+')[0]}" in pins for name in ("executorch", "torch")
    )
