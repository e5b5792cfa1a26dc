import zipfile

import pytest

from orchestrator.base import installation
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.platforms.ios import PLATFORM, build, bundles, project
from tests.lab.ios.mac import TEAM

ENTITLEMENT = "com.apple.developer.kernel.increased-memory-limit"


def built(**options):
    return bundles.read(PLATFORM.build_app(Options(**options), Progress()))


def test_a_build_is_signed_for_the_phone_and_cached(mac, iphone):
    bundle = built(team=TEAM)
    assert (bundle.path.suffix, bundle.bundle_id) == (".ipa", "dev.pocketbench.app.ta1b2c3d4e5")
    assert (bundle.build_id, bundle.runtime_version) == (
        project.build_id(False),
        installation.executorch_version(),
    )
    assert (bundle.profile["ProvisionedDevices"], bundle.profile["Entitlements"]) == ([iphone.udid], {})
    assert built(team=TEAM) == bundle
    assert len(mac.calls("xcodebuild", "build")) == 1


def test_the_bundle_id_and_entitlement_are_set_and_remembered(mac, iphone, find):
    bundle = built(team=TEAM, bundle_id="org.example.bench", increased_memory=True)
    assert (bundle.bundle_id, bundle.profile["Entitlements"]) == ("org.example.bench", {ENTITLEMENT: True})
    app = find(iphone).app(Options(), Progress())
    assert (app.bundle_id, app.build_id) == ("org.example.bench", project.build_id(True))


def test_a_patch_release_without_a_package_uses_the_one_before(mac, monkeypatch):
    monkeypatch.setattr(installation, "executorch_version", lambda: "3.4.2")
    mac.set(branches=["swiftpm-3.4.0", "swiftpm-3.4.1", "swiftpm-3.4.2.20300101", "swiftpm-3.4.3"])
    assert built(device=mac.add_simulator().udid).runtime_version == "3.4.1"
    mac.set(branches=["swiftpm-3.3.9", "swiftpm-3.4.3"])
    with pytest.raises(PocketbenchError, match="no Swift package"):
        build.runtime_version()


@pytest.mark.parametrize(
    ("state", "options", "problem", "remedy"),
    [
        ({"teams": []}, {}, "signing-failed", "Sign in to this team"),
        ({}, {"bundle_id": "com.example.taken"}, "signing-failed", "--bundle-id"),
        (
            {"may_increase_memory": False},
            {"increased_memory": True},
            "signing-failed",
            "without --increased-memory",
        ),
        ({"keychain_locked": True}, {}, "signing-failed", "unlock-keychain"),
        ({"online": False}, {}, "ios-build-failed", "needs the network"),
    ],
)
def test_a_failed_build_gives_its_remedy(mac, iphone, state, options, problem, remedy):
    mac.set(**state)
    with pytest.raises(PocketbenchError, match=remedy) as raised:
        built(team=TEAM, **options)
    assert raised.value.id == problem


def test_a_team_without_phones(mac):
    with pytest.raises(PocketbenchError, match="Connect the iPhone"):
        built(team=TEAM)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, "team-missing"),
        ({"team": "My Team"}, "bad-signing-option"),
        ({"team": TEAM, "bundle_id": 'a.b"; X = "$(id)'}, "bad-signing-option"),
        ({"team": TEAM, "bundle_id": "a.b\n"}, "bad-signing-option"),
        ({"team": TEAM, "device": "nothing"}, "device-not-found"),
    ],
)
def test_bad_options_build_nothing(mac, options, problem):
    with pytest.raises(UsageError) as raised:
        built(**options)
    assert (raised.value.id, mac.calls("xcodebuild")) == (problem, [])


def test_the_app_is_installed_only_when_missing_or_stale(mac, find):
    phone, options = mac.add_phone(app=False), Options(team=TEAM)
    mac.preinstall(phone, "com.example.other", name="Other")
    device = find(phone)

    def installs():
        with device.session(options):
            device.app(options, Progress())
        return len(mac.calls("install"))

    assert (installs(), installs()) == (1, 1)
    mac.preinstall(phone, "dev.pocketbench.app.ta1b2c3d4e5", build_id="1.1.1")
    assert installs() == 2


def test_a_stale_app_is_never_used_for_want_of_a_team(mac, find):
    phone = mac.add_phone(app=False)
    mac.preinstall(phone, build_id="1.1.1")
    with pytest.raises(UsageError, match="--team ID"):
        find(phone).app(Options(), Progress())


def test_an_expiring_signature_is_renewed_and_installed_again(mac, iphone, find):
    mac.set(profile_days=0.1)
    find(iphone).app(Options(team=TEAM), Progress())
    mac.set(profile_days=7)
    find(iphone).app(Options(), Progress())
    assert (len(mac.calls("xcodebuild", "build")), len(mac.calls("install"))) == (2, 2)


def test_a_second_phone_refuses_the_first_ones_ipa_and_gets_its_own_build(mac, iphone, find):
    ipa = built(team=TEAM).path
    second = find(mac.add_phone(app=False))
    with pytest.raises(PocketbenchError, match="--team ID") as raised:
        second.app(Options(ipa=ipa), Progress())
    assert raised.value.id == "signing-failed"
    second.app(Options(), Progress())
    assert bundles.read(ipa).profile["ProvisionedDevices"] == [iphone.udid, second.info.id]


def test_an_ipa_is_installed_unless_a_farm_has_done_so(mac, find):
    phone = mac.add_phone(app=False)
    bundle = built(team=TEAM)
    assert find(phone).app(Options(ipa=bundle.path), Progress()).bundle_id == bundle.bundle_id
    farmed = mac.add_phone(app=False)
    mac.preinstall(farmed, "com.farm.resigned")
    assert find(farmed).app(Options(ipa=bundle.path), Progress()).bundle_id == "com.farm.resigned"
    assert len(mac.calls("install")) == 1


@pytest.mark.parametrize("info", [None, b"", b"bplist00cut", b"<plist><array/></plist>", b"<?xml <"])
def test_a_bad_ipa(tmp_path, info):
    path = tmp_path / "app.ipa"
    path.write_bytes(b"not a zip")
    if info is not None:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("Payload/Pocketbench.app/Info.plist", info)
    with pytest.raises(UsageError, match="not a whole build"):
        bundles.read(path)
