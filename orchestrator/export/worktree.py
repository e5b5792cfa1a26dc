"""FILE.py:FUNCTION as another commit has it, with its imports taken from that commit too."""

from __future__ import annotations

import importlib
import json
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from orchestrator.base.errors import UsageError
from orchestrator.export.recipes import LoadedModel, Recipe, Stage
from orchestrator.export.sources import Function


@dataclass(frozen=True)
class Worktree:
    """A second checkout of the user's repository."""

    top: Path
    original: Path
    """The top of the user's own checkout."""
    folder: Path
    """The counterpart of the user's working folder."""

    def import_path(self) -> list[str]:
        """The counterparts of the folders of the user's checkout that Python imports from."""
        folders = [Path(entry).resolve() for entry in (*sys.path, *_editable_projects())]
        own = (folder.relative_to(self.original) for folder in folders if self.is_the_users(folder))
        return list(dict.fromkeys(str(self.top / folder) for folder in own))

    def is_the_users(self, path: Path) -> bool:
        """Whether it is part of the user's checkout. An environment that is kept there is not."""
        installed = (Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib"))
        elsewhere = (self.top, Path(sysconfig.get_path("scripts")).resolve(), *installed)
        return path.is_relative_to(self.original) and not any(map(path.is_relative_to, elsewhere))


@dataclass(frozen=True)
class FunctionInWorktree(Function):
    worktree: Worktree = field(kw_only=True)

    @contextmanager
    def load(self, recipe: Recipe, stage: Stage) -> Iterator[LoadedModel]:
        before, search_path = set(sys.modules), list(sys.path)
        sys.path[:0] = self.worktree.import_path()
        importlib.invalidate_caches()
        try:
            with chdir(self.worktree.folder), super().load(recipe, stage) as model:
                yield model
            self._refuse_strays(_files(before))
        finally:
            sys.path[:] = search_path
            for name, file in _files(before).items():  # The process may go on to another commit.
                if file.is_relative_to(self.worktree.top) or self.worktree.is_the_users(file):
                    del sys.modules[name]

    def _refuse_strays(self, files: dict[str, Path]) -> None:
        for name, file in files.items():
            if self.worktree.is_the_users(file):
                raise UsageError(
                    "import-outside-commit",
                    f"The model imported {name} from your own checkout ({file}), and not from the commit. "
                    "Commit that file, or let --build make it.",
                )


def _files(known: set[str]) -> dict[str, Path]:
    """The file of each module that is neither known already nor ours."""
    ours = __name__.partition(".")[0]
    new = [name for name in sys.modules.keys() - known if name.partition(".")[0] != ours]
    files = {name: getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in new}
    named = {name: Path(file) for name, file in files.items() if isinstance(file, str)}
    return {name: file.resolve() for name, file in named.items() if file.is_absolute()}


def _editable_projects() -> Iterator[str]:
    """`pip install -e` may lead to a project through an import hook, which leaves no trace in `sys.path`."""
    for distribution in metadata.distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            yield url2pathname(urlsplit(origin["url"]).path)
