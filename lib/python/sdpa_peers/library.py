"""What the adapters for installed libraries share. Whatever state a library is in, it ends no run."""

from __future__ import annotations

import abc
import importlib.util
import os
import re
import traceback
from typing import Any

from sdpa_worker import abi
from sdpa_worker.backend import Backend
from sdpa_worker.errors import Refusal, first_line, require

# An argument or a function that this version lacks.
ABSENT = re.compile(r"unexpected keyword argument|module '[\w.]+' has no attribute")


def version_of(module: Any, distribution: str) -> str:
    """Of the imported copy. The package's record comes first: FlashAttention-4 calls itself 0.0.0."""
    from importlib import metadata  # Slow to import, and `list` starts many workers.

    folder = os.path.dirname(module.__file__)
    for _ in range(module.__name__.count(".") + hasattr(module, "__path__")):
        folder = os.path.dirname(folder)
    record = next(iter(metadata.distributions(name=distribution, path=[folder])), None)
    return str(record.version if record else getattr(module, "__version__", "of unknown version"))


def words_of(error: BaseException) -> str:
    """An `assert` without a message is told by its source."""
    frames = traceback.extract_tb(error.__traceback__)
    return first_line(error) if str(error) or not frames else f"it requires: {frames[-1].line}"


class Library(Backend):
    description = "the library"
    # How the installed version refuses a case: with any of these errors, or any error in these words.
    refusing_errors: tuple[type[BaseException], ...] = ()
    refusing_words: re.Pattern[str] | None = None

    def __init__(self, kernel: str) -> None:
        """`kernel` is the part of the backend's name after its colon."""
        self.kernel = kernel

    @abc.abstractmethod
    def load(self, context: abi.Context) -> str:
        """As `open`, except that whatever it raises is a refusal."""

    def open(self, context: abi.Context) -> str:
        try:
            self.description = self.load(context)
        except Refusal:
            raise
        except BaseException as error:
            raise Refusal(
                f"the library could not be loaded: {type(error).__name__}: {words_of(error)}"
            ) from error
        return self.description

    def require_cuda(self, context: abi.Context, package: str, install: str, reason: str) -> None:
        """Answers without importing anything that is installed, which takes seconds."""
        if importlib.util.find_spec(package) is None:
            require(package, install)
        if context.device.device_type != abi.DEVICE_CUDA:
            raise Refusal(f"the device is cpu; {reason}")

    def refusal_in(self, error: BaseException, notes: list[str]) -> list[str]:
        if isinstance(error, (TypeError, AttributeError)) and ABSENT.search(str(error)):
            return [f"this version lacks what the case needs ({self.description}): {words_of(error)}"]
        # Libraries load their kernels, and the tools that compile them, in the first call.
        if isinstance(error, (ImportError, OSError)):
            return [f"the library is not installed in full: {type(error).__name__}: {words_of(error)}"]
        in_its_words = self.refusing_words is not None and self.refusing_words.search(str(error))
        return [words_of(error)] if in_its_words or isinstance(error, self.refusing_errors) else []
