"""This machine as a device. `runtime`, `timing`, `outputs`, `round` and `worker` run only in a worker."""

from orchestrator.platforms.host.device import HostPlatform

PLATFORM = HostPlatform()
