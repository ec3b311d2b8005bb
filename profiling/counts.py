"""Count parameters and FLOPs. One multiply-add is one FLOP, as in fvcore."""

import copy
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import thop
import torch
from thop.profile import register_hooks
from torch import Tensor, nn

# On import fvcore compiles two losses with torch.jit.script, which PyTorch 2.16 lacks. Its counter needs neither.
with mock.patch.object(torch.jit, "script", lambda function: function, create=True):
    from fvcore.nn import FlopCountAnalysis
    from fvcore.nn.jit_handles import get_shape

Rule = Callable[[Sequence[Sequence[int]]], int]  # from the shapes of an operator's inputs

# Operators that cost a few operations per element at most, so leaving them out hides no real work.
_CHEAP = frozenset(
    f"aten::{name}"
    for names in (
        "add sub rsub mul div neg abs addcmul lerp pow sqrt rsqrt square reciprocal exp log log1p sin cos remainder",
        "leaky_relu prelu gelu silu sigmoid tanh softplus softmax log_softmax clamp maximum minimum where",
        "eq ne lt le gt ge sum mean amax amin var std",
        "clone copy fill expand_as view_as numpy_T mT flip roll repeat pad unflatten movedim",
        "gather index_select index_add col2im im2col",
        "pixel_shuffle pixel_unshuffle upsample_bicubic2d avg_pool2d max_pool2d",
    )
    for name in names.split()
)


def _attention(shapes: Sequence[Sequence[int]]) -> int:
    query, key, value = shapes[:3]
    return math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


# Real work that stock fvcore counts as nothing.
_MISSED: dict[str, Rule] = {
    "aten::scaled_dot_product_attention": _attention,
    "aten::baddbmm": lambda shapes: math.prod(shapes[1]) * shapes[2][-1],
}


@dataclass(frozen=True)
class Counts:
    params: int
    flops: int  # stock fvcore, plus the caller's rules
    flops_complete: int  # with what stock fvcore misses, too
    flops_thop: int
    modules: dict[str, dict[str, int]]  # params, flops and flops_complete of each top-level part
    missed: dict[str, int]  # FLOPs of the operators for which stock fvcore has no rule and we do
    cheap: list[str]  # the element-wise operators that no count includes
    unknown: list[str]  # operators that nobody counted


def count(
    module: nn.Module,
    shape: Sequence[int],
    rules: Mapping[str, Rule] | None = None,
    passes: int = 1,
    *,
    runs_on_meta: bool = False,
) -> Counts:
    """Count `passes` forward passes in eval mode and fp32. `rules` charge custom operators, by name.

    It traces a copy on the CPU, wherever the module lies, so the figures are the same on every machine.
    thop reads only shapes, so a module that `runs_on_meta` saves it a second pass.
    """
    module, example = copy.deepcopy(module).to("cpu", torch.float32).eval(), torch.zeros(*shape)
    rules = {**(rules or {}), **_MISSED}
    analysis = FlopCountAnalysis(module, example).set_op_handle(**{name: _handle(rules[name]) for name in rules})
    with torch.no_grad(), _unfused_attention_layers():
        by_module = analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False).by_module_and_operator()

    def flops(part: str, operators: Iterable[str]) -> int:
        return passes * round(sum(by_module[part][name.split("::")[-1]] for name in operators))  # fvcore's names

    def totals(name: str, part: nn.Module) -> dict[str, int]:
        complete = flops(name, by_module[name])
        return {"params": _parameters(part), "flops": complete - flops(name, _MISSED), "flops_complete": complete}

    uncounted = set(analysis.unsupported_ops())
    cheap = {name for name in uncounted if name.rstrip("_") in _CHEAP}
    return Counts(
        **totals("", module),
        modules={name: totals(name, part) for name, part in _parts(module).items()},
        missed={name: cost for name in rules if (cost := flops("", [name]))},
        cheap=sorted(cheap),
        unknown=sorted(uncounted - cheap),
        flops_thop=passes * _thop(module, example.to("meta" if runs_on_meta else "cpu")),  # last: it spoils the copy
    )


@contextmanager
def _unfused_attention_layers() -> Iterator[None]:
    """In eval mode nn.MultiheadAttention may become one operator, which hides its projections too."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


def _handle(rule: Rule) -> Callable[[list[Any], list[Any]], int]:
    return lambda inputs, _: rule([get_shape(value) or [] for value in inputs])


def _thop(module: nn.Module, example: Tensor) -> int:
    """thop matches exact types, so subclasses are named to it."""
    known = register_hooks.items()
    rules = {type(part): rule for part in module.modules() for kind, rule in known if isinstance(part, kind)}
    with warnings.catch_warnings(action="ignore"):
        return round(thop.profile(module.to(example.device), (example,), rules, verbose=False)[0])


def _parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _parts(module: nn.Module) -> dict[str, nn.Module]:
    if [name for name, _ in module.named_children()] == ["module"]:  # a wrapper, as DataParallel is
        return {f"module.{name}": part for name, part in _parts(module.get_submodule("module")).items()}
    parts: dict[str, nn.Module] = {}
    for name, child in module.named_children():
        if isinstance(child, nn.ModuleList | nn.ModuleDict):
            parts |= {f"{name}.{key}": part for key, part in child.named_children()}
        else:
            parts[name] = child
    return {name: part for name, part in parts.items() if _parameters(part)}
