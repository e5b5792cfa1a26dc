"""Reading each platform's source. The rails' dump has the formats of PowerStats::dumpEnergyMeter."""

import random
import sys
import time

import pytest

from orchestrator.base.errors import UnsupportedError
from orchestrator.platforms.android import power as android
from orchestrator.platforms.host import power as host

CHANNELS = {
    "[S2M_VDD_CPUCL2]:CPU(BIG)": ("cpu", "S2M_VDD_CPUCL2"),
    "[S4M_VDD_CPU]:CPU(LITTLE)": ("cpu", "S4M_VDD_CPU"),
    "[S2S_VDD_G3D]:GPU": ("gpu", "S2S_VDD_G3D"),
    "[S1M_VDD_MIF]:MIF": ("memory", "S1M_VDD_MIF"),
    "[S4S_VDD2H_MEM]:DDR": ("memory", "S4S_VDD2H_MEM"),
    "[S9M_VDD_TPU_M]:TPU": ("other", "S9M_VDD_TPU_M"),
    "[VSYS_PWR_WLAN_BT_AND_A_LONG_NAME]:WLAN BT": ("other", "VSYS_PWR_WLAN_BT_AND_A_LONG_NAME"),
    "S3M_VDD_CPUCL1": ("cpu", "S3M_VDD_CPUCL1"),
}


def dump(milliwatt_seconds):
    return (
        "\n============= PowerStats HAL 2.0 energy consumers ==============\n"
        f"{'CPUCL2':<12} : {77.5:14.2f} mWs\n  {10234:10} - {5.25:14.2f} mWs\n"
        "========== End of PowerStats HAL 2.0 energy consumers ==========\n"
        "\n============= PowerStats HAL 2.0 energy meter ==============\n"
        f"  {'Channel':>32}   {'Cumulative Energy':>18}\n"
        + "".join(f"  {name:>32}   {value:14.2f} mWs\n" for name, value in milliwatt_seconds.items())
        + "========== End of PowerStats HAL 2.0 energy meter ==========\n"
    )


@pytest.mark.parametrize("seed", range(5))
def test_each_rail_is_read_in_joules_and_a_cut_dump_gives_none(seed):
    chance = random.Random(seed)
    values = {name: round(10 ** chance.uniform(-2, 13), 2) for name in CHANNELS}
    text = dump(values | {"[VSYS_PWR_VBATT]:Battery": 5.0})  # That rail holds all the others.
    assert android.parse_rails(text) == {CHANNELS[name]: value / 1000 for name, value in values.items()}
    assert android.parse_rails(text[: chance.randrange(len(text) - 30)]) == {}


def test_a_slow_or_failed_dump_is_left_out_of_a_recording():
    whole = dump({"[A]:GPU": 1000})
    parts = [(whole, "1.00 1.04"), ("", "1.30 1.34"), (whole, "1.60 2.50"), (whole, "2.80 2.85")]
    readings = android.parse_recording("".join(f"{text}\n@@ {stamps}\n" for text, stamps in parts) + whole)
    assert [(each.time_s, each.values) for each in readings] == [(s, {("gpu", "A"): 1}) for s in (1.04, 2.85)]


@pytest.mark.parametrize(
    ("fields", "wh"),
    [
        ({"Charge counter": "2000000", "level": "50"}, 15.4),
        ({"Charge counter": "2000", "level": "50"}, 15.4),
        ({"Charge counter": "1", "level": "50", "Maximum capacity": "5000000"}, 19.25),
        ({"Charge counter": "1000000", "level": "50", "voltage": "8100"}, 15.4),
        ({"Charge counter": "120000", "level": "3"}, None),
        ({"Charge counter": "-1", "level": "0", "scale": "0"}, None),
    ],
)
def test_a_batterys_size(fields, wh):
    assert android.battery_wh(fields) == (wh and pytest.approx(wh))


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "CLASSES", tmp_path)
    monkeypatch.setattr(host, "EVERY_S", 0.001)

    def write(folder, **files):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (tmp_path / folder / name).write_text(f"{value}\n", encoding="ascii")

    return write


def one_reading(meter):
    with meter.recording() as readings:
        while not readings:
            time.sleep(0.001)
    return readings[0].values


@pytest.mark.skipif(sys.platform == "win32", reason="a zone's name has a colon")
def test_rapl_counts_no_zone_twice(sysfs):
    for zone, name in {"0": "package-0", "0:0": "core", "0:1": "dram", "1": "psys"}.items():
        sysfs(f"powercap/intel-rapl:{zone}", name=name, energy_uj=2_500_000)
    assert one_reading(host.meter()) == {("cpu", "intel-rapl:0"): 2.5, ("memory", "intel-rapl:0:1"): 2.5}


def test_a_laptops_battery_serves_only_while_it_is_unplugged(sysfs):
    sysfs("power_supply/mouse", type="Battery", scope="Device", status="Discharging", online=1)
    with pytest.raises(UnsupportedError, match="no source"):
        host.meter()
    sysfs(
        "power_supply/BAT0", type="Battery", status="Discharging", current_now=500_000, voltage_now=12_000_000
    )
    sysfs("power_supply/AC", type="Mains", online=0)
    assert one_reading(host.meter()) == {("other", "battery"): 6}
    sysfs("power_supply/AC", online=1)
    with pytest.raises(UnsupportedError, match="plugged in"):
        host.meter()
