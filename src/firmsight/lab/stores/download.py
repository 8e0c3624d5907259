"""Gets a package's archive by name from its registry, checks it, and unpacks it."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from firmsight.errors import FirmsightError
from firmsight.lab.jobs import fingerprint
from firmsight.lab.stores.recipes import Recipe
from firmsight.toolchain.compilers import run

_DEBIAN_RELEASE = "bookworm"


def archive_of(recipe: Recipe, folder: Path) -> Path:
    """The checked archive in `folder`, which is downloaded unless it is there."""
    archive = folder / recipe.archive
    if not archive.exists():
        _download(recipe, folder)
    with archive.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    if checksum != recipe.sha256:
        raise FirmsightError(f"{archive} does not have its pinned checksum. Delete it, and try again.")
    return archive


def unpacked(recipe: Recipe, archive: Path, folder: Path) -> Path:
    """The top of the package's files, ready to compile."""
    source = folder / "source"
    stamp = folder / f"prepared-{fingerprint(recipe.sha256, recipe.prepare)}"
    if stamp.exists():
        return _top_folder(source)
    shutil.rmtree(folder, ignore_errors=True)  # with all that was built from it
    if archive.suffix in (".whl", ".zip"):
        shutil.unpack_archive(archive, source, format="zip")
    else:
        shutil.unpack_archive(archive, source, filter="tar")
    root = _top_folder(source)
    for command in recipe.prepare:
        run(["sh", "-c", command], f"preparing {recipe.name} with '{command}'", root)
    stamp.touch()
    return root


def _top_folder(source: Path) -> Path:
    """Most archives hold just one folder."""
    entries = list(source.iterdir())
    if len(entries) == 1 and entries[0].is_dir():
        return entries[0]
    return source


def _download(recipe: Recipe, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as draft:
        if recipe.registry == "debian":
            _from_debian(recipe, Path(draft), folder.absolute() / "apt")
        else:
            _from_pypi(recipe, Path(draft))
        downloaded = Path(draft) / recipe.archive
        if not downloaded.exists():
            raise FirmsightError(f"{recipe.registry} no longer has {recipe.archive}. Put a copy in {folder}.")
        downloaded.replace(folder / recipe.archive)


def _from_debian(recipe: Recipe, destination: Path, state: Path) -> None:
    """Use the system's own mirror, under a private configuration that adds source packages."""
    if not shutil.which("apt-get"):
        raise FirmsightError(
            f"{recipe.name} comes by apt-get, which is missing. Put {recipe.archive} in {state.parent}."
        )
    apt = [
        "apt-get",
        f"-oDir::Etc::SourceList={state / 'sources.list'}",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State::Lists={state / 'lists'}",
        f"-oDir::Cache={state}",
    ]
    if not any(state.glob("lists/*Sources*")):
        mirror = _debian_mirror()
        (state / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        (state / "sources.list").write_text(f"deb-src {mirror} {_DEBIAN_RELEASE} main\n", encoding="utf-8")
        run([*apt, "update"], "listing Debian's source packages")
    # With no version: Debian's own revisions come and go, while the archive inside stays.
    wanted = ["source", "--download-only", "--tar-only", "--only-source", recipe.name]
    run([*apt, *wanted], f"downloading {recipe.name}", destination)


def _debian_mirror() -> str:
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Component: main"]
    mirrors = run(command, "asking apt for its mirror").split()
    if not mirrors:
        raise FirmsightError("apt knows no Debian mirror. Run apt-get update, and try again.")
    return mirrors[0]


def _from_pypi(recipe: Recipe, destination: Path) -> None:
    """Not by pip, which would run the package's build script."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT, NoSuchProjectError, PyPISimple

    try:
        with PyPISimple(os.environ.get("PIP_INDEX_URL", PYPI_SIMPLE_ENDPOINT)) as index:
            for package in index.get_project_page(recipe.name).packages:
                if package.filename == recipe.archive:
                    index.download_package(package, destination / recipe.archive, verify=False)
    except (OSError, NoSuchProjectError) as error:
        raise FirmsightError(
            f"downloading {recipe.name} failed: {error}. Check the network and PIP_INDEX_URL."
        ) from error
