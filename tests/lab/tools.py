"""Tools that the tests fetch on first use from their registries, into the user's cache.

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
from jgo.constants import MAVEN_CENTRAL_URL

from orchestrator.base import downloads
from orchestrator.base.errors import PocketbenchError
from orchestrator.platforms.android.toolchain import maven as repository
from tests.lab import LabUnavailable

CACHE = Path(platformdirs.user_cache_dir("pocketbench-lab"))
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_MAVEN = repository.mirror() or MAVEN_CENTRAL_URL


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


def outside(function, *arguments):
    """Call a function with the machine's own network."""
    if sys.platform != "linux":
        return function(*arguments)
    from tests.lab import network

    return network.outside(function, *arguments)


def fetch(*argv, cwd=None):
    """Run a registry's client, and return what it printed."""
    done = outside(
        lambda: subprocess.run(argv, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace")
    )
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
    """The file at `group:artifact:version`, which is a jar unless `@EXTENSION` follows."""
    name = repository.relative_path(coordinates).rpartition("/")[2]

    def download(folder):
        # Never from the lab's own repository, which the environment may name by now.
        url = f"{_MAVEN}/{repository.relative_path(coordinates)}"
        try:
            with downloads.opened(url) as response:
                (folder / name).write_bytes(response.content)
        except PocketbenchError as error:
            raise LabUnavailable(error.message) from None

    return cached(name, coordinates, lambda folder: outside(download, folder)) / name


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
