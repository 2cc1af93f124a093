"""What an adapter provides."""

from __future__ import annotations

import abc
from typing import Any

from . import abi
from .abi import Feature
from .arrays import Arrays, Forward
from .case import Case
from .loading import MaskFunction, load_mask_function

# Features are always listed, never "all but": one that is added later is refused until an adapter names it.
HALF_TENSORS = (
    Feature.CPU
    | Feature.CUDA
    | Feature.FLOAT16
    | Feature.BFLOAT16
    | Feature.LAYOUT_BHSD
    | Feature.LAYOUT_BSHD
    | Feature.GROUPED_HEADS
)
# With these offered, it is the installed library that refuses a device, a dtype or a shape.
ANY_TENSORS = HALF_TENSORS | Feature.FLOAT32 | Feature.FLOAT64 | Feature.BACKWARD
CAUSAL = Feature.CAUSAL_TOP_LEFT | Feature.CAUSAL_BOTTOM_RIGHT
# What changes a score, or hides it.
SCORE_OPTIONS = CAUSAL | Feature.MASK | Feature.WINDOW | Feature.SOFTCAP | Feature.ALIBI | Feature.SINKS
STRUCTURED_MASKS = Feature.DOCUMENTS | Feature.PREFIX_LEN | Feature.CHUNK_SIZE | Feature.BLOCK_SPARSITY
SELECTED_KEYS = Feature.TOP_K | Feature.TOP_K_BLOCK | Feature.TOP_K_PER_HEAD
ANY_VIEW = (
    Feature.VIEW_FUSED | Feature.VIEW_OFFSET | Feature.VIEW_STRIDED | Feature.VIEW_MIXED | Feature.VIEW_FAR
)
ANY_CACHE = (
    Feature.KV_FLOAT16
    | Feature.KV_BFLOAT16
    | Feature.KV_FLOAT8_E4M3
    | Feature.KV_FLOAT8_E5M2
    | Feature.KV_INT8
    | Feature.KV_Q8_0
    | Feature.KV_Q4_0
    | Feature.KV_MXFP4
    | Feature.KV_NVFP4
    | Feature.V_DTYPE
    | Feature.KV_ROTATION
)


class Backend(abc.ABC):
    features: Feature
    arrays: Arrays
    # The kernel that the library picks for the case. `refusals` may set it, and `bind` may set it again.
    selected: str | None = None
    tolerance: float | None = None
    # Of its untimed work on the inputs' values, in the current case.
    prepare_ms: float | None = None
    # For PyTorch tensors that `arrange` may copy: under shared_kv, V is then cut from the arranged K.
    cuts_v_from_k = False
    # If not, each call must draw a new dropout mask.
    is_given_dropout_seed = False
    # What its description starts with.
    credits: tuple[str, ...] = ()
    # The file or module of --mask-mod, and the function's name. Each case's mask is then that function's.
    mask_source: tuple[str, str] | None = None
    is_layer = False
    # Of a layer, which is then judged by `own_reference`.
    has_own_weights = False

    @abc.abstractmethod
    def open(self, context: abi.Context) -> str:
        """Imports the library and sets `arrays`. Returns the description for the rows."""

    def refusals(self, case: Case) -> list[str]:
        """Beyond `features`. The case's views have no data yet."""
        return []

    def expected_bytes(self, case: Case) -> int:
        """Besides the outputs."""
        return 0

    def arrange(self, case: Case, name: str, tensor: Any) -> Any:
        """Untimed: q, k, v or grad_out as the library takes it: a view, or `TorchArrays.contiguous`."""
        return tensor

    def restore(self, case: Case, name: str, result: Any) -> Any:
        """Untimed: out, lse, dq, dk or dv with our order of dimensions."""
        return result

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        """Untimed. Only q, k, v, their scales and grad_out change during a case: derive nothing from those.

        Under return_lse the function gives (out, lse).
        """
        raise NotImplementedError

    def mask_function(self) -> MaskFunction:
        assert self.mask_source
        return load_mask_function(*self.mask_source)

    def own_reference(self, request: abi.OwnReference) -> None:
        """As Plan::own_reference."""
        raise NotImplementedError

    def refresh_inputs(self) -> None:
        """Untimed, whenever the inputs have changed."""
        self.arrays.refresh_inputs()

    def pass_over_form(self) -> bool:
        """After a wrong result: whether the next `bind` is to try this case in another form."""
        return False

    def check_conduct(self) -> None:
        """Untimed, after a call. Raises Misconduct."""
        return

    def end_case(self) -> None:
        self.arrays.end_case()

    def refusal_in(self, error: BaseException, notes: list[str]) -> list[str]:
        """The reasons, if the error is the library's way to refuse. `notes` are its warnings."""
        return []

    def is_noise(self, note: str) -> bool:
        """Whether a warning says nothing about the row."""
        return False
