"""Tools that the tests fetch on first use, each through its registry's own client, into the user's cache.

Each function works from inside the lab too, and raises `LabUnavailable`, which skips a test (or, under CI,
fails it).
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs
from filelock import FileLock

from tests.lab import LabUnavailable

CACHE = Path(platformdirs.user_cache_dir("pocketbench-lab"))
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def cached(name, key, make):
    """The folder that `make(folder)` fills, once for each `key` however many processes ask."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
    done = folder.with_name(folder.name + ".done")
    if not (done.exists() and folder.is_dir()):
        CACHE.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not (done.exists() and folder.is_dir()):
                done.unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                done.touch()
    return folder


def need(program, package):
    if not (path := shutil.which(program)):
        raise LabUnavailable(f"{program} is not on PATH; install {package}")
    return Path(path)


def fetch(*argv, cwd=None):
    """Run a registry's client with the machine's own network, and return what it printed."""

    def run():
        return subprocess.run(argv, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace")

    if sys.platform == "linux":
        from tests.lab import network

        done = network.outside(run)
    else:
        done = run()
    if done.returncode:
        raise LabUnavailable(f"{argv[0]} failed: {(done.stdout + done.stderr)[-1500:]}")
    return done.stdout


def debian(name, packages, suites=("bookworm", "bookworm-backports"), with_dependencies=False):
    """The root of these Debian packages, unpacked and never installed. The last suite is preferred.

    `with_dependencies` adds whatever they need that this machine lacks.
    """

    def make(root):
        need("apt-get", "Debian, or run the tests in a Debian container")
        mirrors = fetch("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split()
        mirror = next((m for m in mirrors if m.endswith("/debian/")), None)
        if not mirror or not Path(KEYRING).exists():
            raise LabUnavailable("apt has no Debian mirror; run the tests in a Debian container")
        work = root / "apt"
        for folder in ("lists/partial", "cache/archives/partial", "debs"):
            (work / folder).mkdir(parents=True)
        sources = "".join(f"deb [signed-by={KEYRING}] {mirror} {suite} main\n" for suite in suites)
        (work / "sources.list").write_text(sources, encoding="utf-8")
        apt = [
            "apt-get",
            f"-oDir::Etc::SourceList={work}/sources.list",
            "-oDir::Etc::SourceParts=/dev/null",
            f"-oDir::State::Lists={work}/lists",
            f"-oDir::Cache={work}/cache",
            "-oAPT::Sandbox::User=root",
        ]
        fetch(*apt, "update", "-qq")
        apt += ["-t", suites[-1]]
        names = set(packages)
        if with_dependencies:
            plan = fetch(*apt, "--simulate", "--no-install-recommends", "install", *packages)
            names |= {line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")}
        fetch(*apt, "download", "-qq", *sorted(names), cwd=work / "debs")
        for package in sorted((work / "debs").iterdir()):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
        shutil.rmtree(work)

    return cached(name, (packages, suites, with_dependencies), make)


def maven(coordinates):
    """The jar at `group:artifact:version`."""

    def make(folder):
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
        maven = need("mvn", "Maven")
        fetch(maven, "-B", "-q", goal, f"-Dartifact={coordinates}", f"-DoutputDirectory={folder}", cwd=folder)

    return next(cached(coordinates.split(":")[1], coordinates, make).glob("*.jar"))


def conda(package):
    """The `bin` folder of an environment that holds this package of conda-forge."""

    def make(folder):
        client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if not client:
            raise LabUnavailable(f"fetching {package} needs micromamba, mamba or conda on PATH")
        fetch(
            client, "create", "-qy", "-p", folder / "env", "--override-channels", "-c", "conda-forge", package
        )

    return cached(package.partition("=")[0], package, make) / "env" / "bin"
