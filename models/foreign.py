"""Turn the state dicts that the networks' authors publish into our networks."""

import re
from collections.abc import Mapping
from dataclasses import replace

from einops import rearrange
from torch import Tensor

from models.distg_asr import DistgASRConfig
from models.distg_disp import DistgDispConfig
from models.distg_ssr import DistgSSRConfig
from models.epit import EPITConfig
from models.lf_det import LF_DET_0312, LFDETConfig
from models.lftransmamba import LFTransMambaConfig
from models.network import SCALE, Network, NetworkConfig
from models.registry import build

State = Mapping[str, Tensor]

# Applied in order, each to the result of those before.
_RENAMES = {
    r"^conv_init0\.0": "stem.lift.conv",
    r"^conv_init(?:_spa)?\.(\d)": r"stem.refine.\1.conv",
    r"^upsampling\.0": "head.expand",
    r"^upsampling\.3": "head.taps",
    # EPIT
    r"^altblock": "blocks",
    r"\.conv\.(\d)": r".convs.\1.conv",
    r"epi_trans\.linear_in": "transformer.widen",
    r"epi_trans\.linear_out": "transformer.narrow",
    r"epi_trans\.norm": "transformer.attention_norm",
    r"epi_trans\.attention": "transformer",
    r"epi_trans\.feed_forward\.0": "transformer.feed_forward_norm",
    r"epi_trans\.feed_forward\.1": "transformer.feed_forward.0",
    r"epi_trans\.feed_forward\.4": "transformer.feed_forward.2",
    # DistgSSR and DistgASR
    r"^init_conv": "lift.conv",
    r"^(disentg(?:\.Group\.\d+)?)\.conv": r"\1.closing.conv",
    r"^(?:disentg|DistgGroup)\.": "",
    r"\b(?:Group|Blocks?)\b": "blocks",
    r"SpaConv\.(\d)": r"spatial.\1.conv",
    r"AngConv\.0": "angular.1",
    r"AngConv\.2": "angular.3",
    r"EPIConv\.0": "epipolar.1.conv",
    r"EPIConv\.2": "epipolar.3",
    r"\.fuse\.0": ".mix.0",
    r"\.fuse\.2": ".mix.2.conv",
    r"^upsample\.0": "expand",
    r"^upsample\.2": "to_luma",
    r"squeezeConv\.0": "squeeze",
    r"^UpSample\.0": "merge.0",
    r"^UpSample\.2": "spread",
    r"^UpSample\.4": "to_luma.conv",
    # DistgDisp
    r"^init_feature": "features",
    r"^build_costvolume\.DSAFE": "costs",
    r"^aggregation": "aggregate",
    r"\.body\.": ".",
    # LF-DET
    r"spa_Transformer_Blocks": "spatial",
    r"ang_Transformer_Blocks": "angular",
    r"\.cal\.": ".choose.",
    r"^mla\.conv_(\d+)_fuse": r"levels.\1.0.conv",
    r"^mla\.conv_(\d+)_fine\.2": r"levels.\1.4.conv",
    r"^mla\.conv_(\d+)_fine\.0": r"levels.\1.2.conv",
    # Transformer layers
    r"\.norm1\.": ".attention_norm.",
    r"\.norm2\.": ".feed_forward_norm.",
    r"attn\.q\.": "attention.query.",
    r"attn\.kv": "attention.key_value",
    r"attn\.proj": "attention.out",
    r"attn\.sr": "attention.reduce.pool.conv",
    r"attn\.norm": "attention.reduce.norm",
    r"mlp\.fc1": "feed_forward.0",
    r"mlp\.dwconv\.dwconv": "feed_forward.1.conv",
    r"mlp\.fc2": "feed_forward.3",
    # LFTransMamba
    r"^ang_embed": "view_embedding",
    r"^mla\.0": "aggregation.0.conv",
    r"^layers\.(\d+)\.blocks\.0\.norm\.": r"blocks.\1.mixer_norm.",
    r"^layers\.(\d+)\.blocks\.0": r"blocks.\1",
    r"spa_trans": "transformer",
    r"ssm_skip_scale": "mixer_skip",
    r"mlp_skip_scale": "feed_forward_skip",
    r"op_sai|op_mac": "mixer",
    r"in_proj": "signal_and_gate",
    r"conv2d": "local.conv",
    r"x_proj_weight": "select.weight",
    r"dt_projs": "step",
    r"A_logs": "log_decay",
    r"Ds$": "skip",
    r"out_norm": "norm",
    r"out_proj": "out",
}


def _count(state: State, pattern: str) -> int:
    return len({match[1] for key in state if (match := re.match(pattern, key))})


def detect_config(state: State) -> NetworkConfig:
    """Read the architecture from keys and shapes.

    Weights do not reveal the heads, EPIT's reach, training rates, or LF-DET's activation and chaining. These take
    the published values: 0312's where the aggregation reads level 0, as only that variant's does.
    """
    if "blocks.0.cal.weight" in state:
        reducer = state.get("blocks.0.spa_Transformer_Blocks.0.attn.sr.weight")
        return replace(
            LF_DET_0312 if "mla.conv_0_fuse.weight" in state else LFDETConfig(),
            channels=len(state["conv_init0.0.weight"]),
            depth=_count(state, r"blocks\.(\d+)\."),
            reduction=1 if reducer is None else reducer.shape[-1],
        )
    if "layers.0.blocks.0.op_sai.A_logs" in state:
        channels = len(state["conv_init0.0.weight"])
        return LFTransMambaConfig(
            channels=channels,
            groups=_count(state, r"layers\.(\d+)\.") // 3,
            states=state["layers.0.blocks.0.op_sai.A_logs"].shape[1],
            expansion=len(state["layers.0.blocks.0.op_sai.out_norm.weight"]) // channels,
            transformer_layers=_count(state, r"layers\.0\.blocks\.0\.spa_trans\.(\d+)\."),
        )
    if "altblock.0.epi_trans.linear_in.weight" in state:
        return EPITConfig(channels=len(state["conv_init0.0.weight"]), depth=_count(state, r"altblock\.(\d+)\."))
    if "disentg.conv.weight" in state:
        return DistgSSRConfig(
            channels=len(state["disentg.conv.weight"]),
            groups=_count(state, r"disentg\.Group\.(\d+)\."),
            group_blocks=_count(state, r"disentg\.Group\.0\.Block\.(\d+)\."),
        )
    if "DistgGroup.fuse.weight" in state:
        return DistgASRConfig(
            channels=len(state["DistgGroup.fuse.weight"]),
            groups=_count(state, r"DistgGroup\.Group\.(\d+)\."),
            group_blocks=_count(state, r"DistgGroup\.Group\.0\.Blocks\.(\d+)\."),
        )
    if "build_costvolume.DSAFE.weight" in state:
        return DistgDispConfig(
            channels=len(state["init_feature.0.weight"]),
            feature_units=_count(state, r"init_feature\.(\d+)\.body\."),
            cost_channels=len(state["build_costvolume.DSAFE.weight"]),
            cost_units=_count(state, r"aggregation\.(\d+)\.body\."),
        )
    raise ValueError(
        "its keys are not those of LF-DET, LFTransMamba, EPIT or a Distg network. Give its model file with --model"
    )


def _rename(key: str, tensor: Tensor) -> str:
    for pattern, replacement in _RENAMES.items():
        key = re.sub(pattern, replacement, key)
    is_view_conv = key.startswith("features.") and tensor.ndim == 4  # DistgDisp's, which are numbered like its norms
    return key.replace(".weight", ".conv.weight") if is_view_conv else key


def _reorder(name: str, tensor: Tensor, views: int) -> Tensor:
    """Our layers keep the channel as the fastest axis."""
    if name.startswith(("head.expand", "expand")):
        return rearrange(tensor, "(c subpixel) ... -> (subpixel c) ...", subpixel=SCALE**2)
    if name == "head.taps.weight":
        return rearrange(tensor, "1 c y x -> (y x) c").flip(0)
    if name == "view_embedding":
        return rearrange(tensor, "1 c view 1 1 -> view c")
    if name.endswith(("angular.1.weight", "merge.0.weight")):
        return rearrange(tensor, "out c u v -> out (u v c)")
    if name.endswith("angular.3.weight"):
        return rearrange(tensor, "(c view) ... -> (view c) ...", view=views**2)
    if name.endswith("epipolar.1.conv.weight"):
        return rearrange(tensor, "out c 1 (x v) -> out (v c) 1 x", v=views)
    return tensor


def bare(state: State) -> dict[str, Tensor]:
    """Without the prefix that DataParallel adds, and the counters that thop leaves behind."""
    counters = ("total_ops", "total_params")
    prefix = "module." * all(key.startswith("module.") for key in state)
    return {key.removeprefix(prefix): value for key, value in state.items() if not key.endswith(counters)}


def from_foreign(state: State) -> Network:
    """The network that a published state dict describes. Every tensor must find its place."""
    state = bare(state)
    for key in [key for key in state if key.endswith("attention.in_proj_weight")]:
        for part, weight in zip(("query", "key", "value"), state.pop(key).chunk(3), strict=True):
            state[key.replace("in_proj_weight", f"{part}.weight")] = weight
    network = build(detect_config(state))
    ours, source_of = network.state_dict(), {_rename(key, state[key]): key for key in state}
    if extra := source_of.keys() - ours.keys():
        raise ValueError(f"it has an unknown tensor, {source_of[min(extra)]}")
    if missing := ours.keys() - source_of.keys():
        raise ValueError(f"it has no tensor for {min(missing)}")
    _, views, views_out, scale = network.config.signature
    for name, target in ours.items():
        source = state[source_of[name]]
        if source.numel() != target.numel():
            kind = f"{scale}x network from {views}x{views} views to {views_out}x{views_out}"
            raise ValueError(f"{source_of[name]} has the shape {tuple(source.shape)}, not that of a {kind}")
        target.copy_(_reorder(name, source, views).reshape(target.shape))
    return network
