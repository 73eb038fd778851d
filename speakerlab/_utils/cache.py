"""Results stored between runs, under a key made of the audio, the parameters and the code."""

import hashlib
import io
import os
import pickle
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from speakerlab._utils.files import BUNDLE_DIRECTORY, PACKAGE_DIRECTORY, compute_file_digest, write_atomically

LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "av", "soxr", "pandas")
#: The modules whose code the key covers: by its digest, by a library's version or by Python's.
VERSIONED_MODULES = frozenset(
    {"speakerlab", "numpy", "scipy", "sklearn", "pandas", "builtins", "collections", "copyreg", "functools", "pickle"}
)
#: Subpackages that compute no result.
PRESENTATION_PACKAGES = ("plots", "cli")
MAX_AGE_S = 14 * 86_400
#: A file modified more recently than this could change again without a change in its timestamps.
TIMESTAMP_RESOLUTION_S = 2.0


def _get_file_digest(path: str) -> str:
    """Return `compute_file_digest`, without reading a file again while its inode is unchanged."""
    status = os.stat(path)
    if time.time() - max(status.st_mtime, status.st_ctime) < TIMESTAMP_RESOLUTION_S:
        return compute_file_digest(path)
    return _compute_memoized_digest(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@cache
def _compute_memoized_digest(path: str, _signature: tuple[int, ...]) -> str:
    return compute_file_digest(path)


def compute_code_digest(root: Path = PACKAGE_DIRECTORY) -> str:
    """Return a digest of every source file below `root` that can change a result, and of the bundled models."""
    paths = []
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = set(subdirectories) - {*PRESENTATION_PACKAGES, "__pycache__", "bundled"}
        paths += [os.path.join(directory, name) for name in names if name.endswith(".py")]
    paths += [str(path) for path in BUNDLE_DIRECTORY.glob("data/*") if path.is_file() and path.suffix != ".md"]
    return hashlib.sha256(repr([_get_file_digest(path) for path in sorted(paths)]).encode()).hexdigest()


_CODE_DIGEST_AT_IMPORT = compute_code_digest()


@cache
def _get_versions() -> str:
    return repr([sys.version, *map(version, LIBRARIES)])


def check_code_is_versioned(value: Any, packages: frozenset[str] = VERSIONED_MODULES) -> None:
    """Raise `pickle.PicklingError` if `value`, or its class, is defined outside `packages`."""
    # A decorated or Cython-compiled function has another type, but its own module.
    value_type = value if isinstance(value, type) else type(value)
    for module in (value_type.__module__, callable(value) and getattr(value, "__module__", None)):
        if module and module.partition(".")[0] not in packages and not module.startswith("_cython_"):
            raise pickle.PicklingError(f"the key does not cover the code of {module}")


class _KeyPickler(pickle.Pickler):
    """Pickles a call with the digest of each file, and fails on code whose edits the key would not reflect."""

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, Path):
            return f"{value.absolute()} {_get_file_digest(str(value))}"
        if isinstance(value, set | frozenset) and all(type(item) in (str, int) for item in value):
            return repr(sorted(map(repr, value)))  # the iteration order varies between processes
        check_code_is_versioned(value)
        return value.get_cache_key() if hasattr(type(value), "get_cache_key") else None


class Cache:
    """A disk cache of function calls: ``cache(function, *arguments, **keyword_arguments)``.

    Every argument is part of the key, and an object with a ``get_cache_key`` method is represented by the
    string that it returns. A call is not cached if it involves code from outside the package and its
    libraries, or if the package was edited after it was imported.

    Parameters
    ----------
    directory : Path or None
        Created with mode 0700, since it holds models of people's voices. None disables the cache.
    """

    def __init__(self, directory: Path | None) -> None:
        self.directory = directory
        if directory:
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)
                directory.chmod(0o700)
                for version_directory in directory.glob("code-*"):
                    if time.time() - version_directory.stat().st_mtime > MAX_AGE_S:
                        shutil.rmtree(version_directory)

    def __call__[T](self, function: Callable[..., T], /, *arguments: Any, **keyword_arguments: Any) -> T:
        """Return ``function(*arguments, **keyword_arguments)``, from the cache if it is there."""
        path = self._get_entry_path(function, arguments, keyword_arguments)
        if path is None:
            return function(*arguments, **keyword_arguments)
        with suppress(Exception):  # a missing or corrupt entry is recomputed
            return pickle.loads(path.read_bytes())
        result = function(*arguments, **keyword_arguments)
        if path == self._get_entry_path(function, arguments, keyword_arguments):  # no input changed meanwhile
            with suppress(OSError, pickle.PicklingError), write_atomically(path, private=True) as temporary_path:
                temporary_path.write_bytes(pickle.dumps(result))
        return result

    def _get_entry_path(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], keyword_arguments: dict[str, Any]
    ) -> Path | None:
        if self.directory is None:
            return None
        buffer = io.BytesIO()
        pickler = _KeyPickler(buffer)
        pickler.fast = True  # equal values give equal bytes, whether or not they are one object
        values = [*arguments, *keyword_arguments.values()]
        named_files = [Path(value) for value in values if isinstance(value, str) and os.path.exists(value)]
        try:
            if compute_code_digest() != _CODE_DIGEST_AT_IMPORT:
                return None
            pickler.dump((_get_versions(), function, arguments, sorted(keyword_arguments.items()), named_files))
        except Exception:  # whatever has no key is computed, and the function reports its own errors
            return None
        return self.directory / f"code-{_CODE_DIGEST_AT_IMPORT[:16]}" / hashlib.sha256(buffer.getvalue()).hexdigest()
