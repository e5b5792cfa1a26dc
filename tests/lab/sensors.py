"""What a virtual phone says of its CPU, heat and battery, in the shapes that real phones print."""

from dataclasses import dataclass

from tests.lab.memory_and_heat import MemoryAndHeat

CPUS = "/sys/devices/system/cpu"
# Each cluster's size, Arm part, capacity and highest frequency in kHz.
CLUSTERS = ((2, 0xD46, 280, 1_800_000), (2, 0xD4D, 1024, 2_800_000))


def default_cpu():
    """A snapshot of two efficiency cores and two performance cores."""
    files, number = {"/proc/cpuinfo": ""}, 0
    for size, part, capacity, frequency in CLUSTERS:
        related = " ".join(map(str, range(number, number + size)))
        for _ in range(size):
            files["/proc/cpuinfo"] += (
                f"processor\t: {number}\nBogoMIPS\t: 49.15\nFeatures\t: fp asimd asimddp i8mm\n"
                "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x1\n"
                f"CPU part\t: {part:#x}\nCPU revision\t: 0\n\n"
            )
            values = {"cpu_capacity": capacity, "cpufreq/related_cpus": related}
            values["cpufreq/cpuinfo_max_freq"] = frequency
            files |= {f"{CPUS}/cpu{number}/{name}": f"{value}\n" for name, value in values.items()}
            number += 1
    files |= {f"{CPUS}/{name}": f"0-{number - 1}\n" for name in ("online", "possible", "present")}
    return {"files": files, "props": {}}


@dataclass
class Sensors(MemoryAndHeat):
    temperature: float = 30.0
    """Of the skin, in degrees Celsius."""
    thermal_status: int = 0
    hal_ready: bool = True
    clock_cap: float = 1.0
    battery_percent: int = 87
    charging: bool = True
    power_saving: bool = False
    available_memory_mb: int = 5200
    in_front: bool = True
    focus_after_ms: int = 0
    """How long after its launch a window gets the focus."""
    debuggable: bool = False
    slowdown: float = 1.0
    """Every call of the runtime takes this many times as long."""
    call_ms: float | None = None
    """If set, a call or a token sleeps this long in place of the real runtime, and any file is a model."""
    launch_boost: bool = False
    """For 2.5 s after an activity's launch, a call takes 70% of `call_ms`."""
    power: str | None = None
    """`rails` or `gauge`: where the phone shows that it draws 0.5 W, and 3 W more during a call."""
    gauge_ms: int = 350
    gauge_per_ampere: int = -1_000_000
    """What the gauge shows for each ampere that is drawn. The default is Android's own unit and sign."""
    collapse_above: int | None = None
    """With more threads than this, every call takes three times as long."""
    npu_arch: int | None = None
    """The architecture of its Snapdragon's NPU, such as 75. `npu.soc` sets it with the chip's name."""
    npu_call_ms: float | None = None
    """For a QNN file, this takes the place of `call_ms`."""
    npu_closed_to_apps: bool = False
    """As under some firmware, only the shell can reach the NPU."""
    output_noise: float | None = None
    """As a faulty driver might, a plain module moves two in three of its output floats by this much."""
    earlier_log: str | None = None
    """One line of text that the runtime has logged before any failure, which its exceptions then quote."""

    def files(self):
        """The text of each file under the phone's /lab."""
        return {
            "dumpsys/thermalservice": self._thermal_service(),
            "dumpsys/battery": self._battery(),
            "dumpsys/power": "POWER MANAGER (dumpsys power)\n\nPower Manager State:\n  mWakefulness=Awake\n"
            f"  mIsPowered={str(self.charging).lower()}\n  mBatteryLevel={self.battery_percent}\n",
            "memory-limiter": self.limiter_status(),
            "settings/global.low_power": f"{self.power_saving:d}\n",
            "meminfo": "MemTotal:        7755880 kB\nMemFree:          412004 kB\n"
            f"MemAvailable:   {self.available_memory_mb * 1024:8} kB\n",
            "sensors": "".join(f"{k}={str(v).lower()}\n" for k, v in vars(self).items() if v is not None),
        }

    def _thermal_service(self):
        def rows(skin):
            sensors = [(skin + 9, 0, "AP"), (skin - 1, 2, "BAT"), (skin, 3, "SKIN"), (0, 2, "SUBBAT")]
            return "".join(
                f"\tTemperature{{mValue={value:.1f}, mType={kind}, mName={name}, "
                f"mStatus={self.thermal_status if kind == 3 else 0}}}\n"
                for value, kind, name in sensors
            )

        head = "IsStatusOverride: false\nThermalEventListeners:\n\tcallbacks: 1\n\tkilled: false\n"
        if not self.hal_ready:
            return f"{head}Thermal Status: 0\nCached temperatures:\nHAL Ready: false\n"
        return (
            f"{head}Thermal Status: {self.thermal_status}\nCached temperatures:\n{rows(27)}"
            "HAL Ready: true\nHAL connection:\n\tThermalHAL 2.0 connected: yes\n"
            f"Current temperatures from HAL:\n{rows(self.temperature)}"
            f"Current cooling devices from HAL:\nTemperature static thresholds from HAL:\n{self.thresholds()}"
        )

    def _battery(self):
        values = {
            "AC powered": "false",
            "USB powered": str(self.charging).lower(),
            "Wireless powered": "false",
            "Charge counter": 3140000,
            "status": 2 if self.charging else 3,
            "health": 2,
            "present": "true",
            "level": self.battery_percent,
            "scale": 100,
            "voltage": 4318,
            "temperature": round((self.temperature - 1) * 10),
            "technology": "Li-poly",
        }
        return "Current Battery Service state:\n" + "".join(f"  {k}: {v}\n" for k, v in values.items())


@dataclass
class Heat:
    """Counts rounds and readings, not seconds, so that a test reads the same on a loaded machine."""

    per_round: float = 5.0
    """Degrees gained as a round makes its first call."""
    per_reading: float = 1.0
    """Degrees lost at each reading of the thermal service while no app is running."""
    ambient: float = 30.0
    throttle_at: float = 40.0
    slowdown: float = 2.0

    def sensors(self, temperature):
        hot = temperature >= self.throttle_at
        return {
            "temperature": max(temperature, self.ambient),
            "thermal_status": min(1 + int((temperature - self.throttle_at) / 4), 3) if hot else 0,
            "clock_cap": 1 / self.slowdown if hot else 1.0,
            "slowdown": self.slowdown if hot else 1.0,
        }
