"""A virtual phone's swap, GPU memory, memory limiter and thermal zones, in the shapes of Android's source."""

from dataclasses import dataclass


@dataclass
class MemoryAndHeat:
    """These are fields of `Sensors`. `java/framework/android/lab/Memory.java` shows the memory to the app."""

    swapped_mb: int = 0
    """From its first call on, the app has this much more in swap."""
    zygote_swapped_mb: int = 0
    """What every app has in swap from its birth."""
    spike_mb: int = 0
    """For 0.3 s at its first call, the app holds this much more, which it then frees."""
    gpu_mb: int = 0
    """From its first call on, the app has GPU buffers of this size."""
    gpu: str = "adreno"
    """Or `adreno-shmem` (CONFIG_QCOM_KGSL_USE_SHMEM), or `mali`. Each shows them in other counters."""
    window_mb: int = 12
    """The buffers of the app's window."""
    memtrack: bool = True
    """Whether the phone reports the GPU memory that no mapping shows."""
    app_limit_mb: int | None = None
    """The memory limiter's limit for a visible app. Android has one from SDK 37."""
    core_temperature: float | None = None
    """Of the hottest core, which only a thermal zone shows. Without it, the shell sees no zones."""
    severe_at: float | None = None
    """The skin's threshold for severe throttling, from which the thermal headroom follows."""

    def adds_memory(self):
        return any((self.swapped_mb, self.zygote_swapped_mb, self.spike_mb, self.gpu_mb))

    def limiter_status(self):
        """As MemoryLimiter.dump."""
        lines = [["disabled"]]
        if limit := self.app_limit_mb:
            sizes = {"visibleMem": 1, "visibleSwap": 2, "notVisibleMem": 2, "notVisibleSwap": 4}
            lines = [
                ["enabled", "limits=true", "monitoring=true", "killing=true", "ignored=none"],
                [f"{name}={limit // part}MB" for name, part in sizes.items()],
            ]
        rows = (" ".join(field.ljust(24) for field in line).rstrip() for line in lines)
        return "Memory limiter\n" + "".join(f"  {row}\n" for row in rows)

    def thresholds(self):
        """As ThermalManagerService.dumpTemperatureThresholds."""
        if self.severe_at is None:
            return ""
        hot = ", ".join(["NaN", *(f"{self.severe_at + step:.1f}" for step in (-4, -2, 0, 3, 5, 20))])
        return (
            f"\tTemperatureThreshold{{mType=3, mName=SKIN, mHotThrottlingThresholds=[{hot}], "
            f"mColdThrottlingThresholds=[{', '.join(['NaN'] * 7)}]}}\n"
        )

    def zones(self):
        """The text of each file under /sys/class/thermal. As on a Snapdragon, some are no thermometers."""
        if self.core_temperature is None:
            return {}
        celsius = {"cpu-1-0-0": self.core_temperature, "cpu-hw-trip-0": 105, "cpu-0-3-0": -273, "sdr0": 87.3}
        return {
            f"/sys/class/thermal/thermal_zone{number}/{file}": f"{text}\n"
            for number, (name, value) in enumerate(celsius.items())
            for file, text in (("type", name), ("temp", round(value * 1000)))
        }
