"""Keyword inputs for a module of transformers or diffusers, from its `forward` and its config."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from nnspec.core.diagnostics import NnspecError
from nnspec.importing.configs.building import sections

Inputs = dict[str, Tensor]
LENGTH, DECODER_LENGTH, FRAMES, SAMPLES, SIDE, LATENT_SIDE = 10, 7, 52, 2000, 128, 16
WORDS = range(5, 100)  # special tokens lie at either end of a vocabulary

FEATURE_MASKS = ("input_features_mask", "feature_attention_mask")


def example_inputs(module: nn.Module, names: Iterable[str] | None = None) -> Inputs:
    """A batch of 1 for these arguments, or for the likeliest ones. The module is not run."""
    maker = _Maker(module)
    return maker.inputs(list(names or next(maker.choices())))


def accepted_inputs(module: nn.Module) -> Inputs:
    """The fullest set of inputs on which the module runs."""
    maker, failures = _Maker(module), []
    for names in maker.choices():
        try:
            inputs = maker.inputs(names)
            with torch.no_grad():
                module(**inputs)
            return inputs
        except Exception as error:  # whatever the library's own code raises
            failures.append(f"with {', '.join(names)}: {type(error).__name__}: {error}")
    raise NnspecError(f"{type(module).__name__} does not run {failures[0]}")


class _Maker:
    def __init__(self, module: Any) -> None:
        self.module, self.random = module, torch.Generator().manual_seed(0)
        self.is_diffusers = isinstance(module.config, dict)
        self.parts = dict(sections(module.config if self.is_diffusers else module.config.to_dict()))
        self.parameters = inspect.signature(module.forward).parameters
        self.makers: dict[str, Callable[[], Tensor]] = {
            "input_ids": lambda: self.words(LENGTH),
            "decoder_input_ids": lambda: self.words(DECODER_LENGTH),
            "pixel_values": self.pixels,
            "pixel_values_videos": self.pixels,
            "input_features": self.audio_features,
            "input_values": self.audio_samples,
            "past_values": self.series,
        }
        if self.is_diffusers:
            self.makers = {
                "sample": self.latents,
                "hidden_states": self.latents,
                "timestep": lambda: torch.tensor([7]),
                "encoder_hidden_states": self.context,
                "class_labels": lambda: torch.tensor([1]),
            }

    def choices(self) -> Iterator[list[str]]:
        """Sets of arguments: all that can be made, and then fewer."""
        known = [name for name in self.makers if name in self.parameters]
        if "pixel_values" in known and "pixel_values_videos" in known:
            known.remove("pixel_values_videos")
        if self.is_diffusers:
            if not self.field("num_class_embeds", "num_embeds_ada_norm"):
                known = [name for name in known if name != "class_labels"]
            if not self.field("cross_attention_dim", "joint_attention_dim"):
                known = [name for name in known if name != "encoder_hidden_states"]
        if not known:
            kind, taken = type(self.module).__name__, ", ".join(list(self.parameters)[:4])
            raise NnspecError(f"no example can be made for {kind}, which takes {taken}")
        main = getattr(self.module, "main_input_name", None)
        main = main if main in known else known[0]
        known.sort(key=lambda name: name != main)
        decoder = [name for name in known if name == "decoder_input_ids"]
        tried = []
        for names in (
            known,
            *([main, x, *decoder] for x in known),
            *([x, *decoder] for x in known),
        ):
            names = list(dict.fromkeys(names))
            if names not in tried:
                tried.append(names)
                if "input_features" in names:
                    names = [*names, *(x for x in FEATURE_MASKS if x in self.parameters)]
                if "input_ids" in names and "attention_mask" in self.parameters:
                    yield [names[0], "attention_mask", *names[1:]]
                yield names

    def inputs(self, names: list[str]) -> Inputs:
        made = {name: self.makers[name]() for name in names if name in self.makers}
        for name in FEATURE_MASKS:
            if name in names:
                made[name] = torch.ones(1, self.frames(), dtype=torch.long)
        for kind, name in (("image", "pixel_values"), ("audio", "input_features")):
            token = self.field(f"{kind}_token_id", f"{kind}_token_index")
            if token is not None and {"input_ids", name} <= made.keys():
                marks = torch.full((1, self.places(kind, made)), token)
                made["input_ids"] = torch.cat([marks, made["input_ids"]], 1)
        if "attention_mask" in names:
            made["attention_mask"] = torch.ones_like(made["input_ids"])
        return {name: made[name] for name in names}

    def places(self, kind: str, made: Inputs) -> int:
        """How many places in the text the features of an image or a sound take."""
        name = f"get_{kind}_features"
        encode = getattr(self.module.base_model, name, None) or getattr(self.module, name)
        taken = inspect.signature(encode)
        given = {k: x.to(self.module.device) for k, x in made.items() if k in taken.parameters}
        with torch.no_grad():
            found = encode(**given)
        features = getattr(found, "pooler_output", found)
        return sum(part.numel() // part.shape[-1] for part in features)

    def field(self, *names: str, part: str = "") -> Any:
        """The first that is set, in a sub-config whose name has `part` before any other."""
        ordered = sorted(self.parts, key=lambda prefix: part not in prefix)
        found = (self.parts[prefix].get(name) for prefix in ordered for name in names)
        return next((value for value in found if value is not None), None)

    def floats(self, *shape: int) -> Tensor:
        return torch.randn(1, *shape, generator=self.random)

    def words(self, length: int) -> Tensor:
        stop = min(WORDS.stop, self.field("vocab_size", part="text") or WORDS.stop)
        return torch.randint(min(WORDS.start, stop - 1), stop, (1, length), generator=self.random)

    def pixels(self) -> Tensor:
        size = self.field("image_size", "img_size", "crop_size", part="vision") or SIDE
        sides = size if isinstance(size, list | tuple) else (size, size)
        frames = self.parts[""].get("num_frames") or self.parts[""].get("frames_per_clip")
        if "pixel_attention_mask" in self.parameters and "input_ids" in self.parameters:
            frames = 1  # each text has a list of images
        channels = self.field("num_channels", "in_chans", part="vision") or 3
        return self.floats(*([frames] if frames else []), channels, *sides)

    def audio_features(self) -> Tensor:
        names = "num_mel_bins", "feature_projection_input_dim", "input_feat_per_channel"
        bins = self.field(*names, "feature_size", "input_dim", part="audio") or 80
        is_padded = self.field("max_source_positions") or FEATURE_MASKS[0] in self.parameters
        if is_padded and self.field("num_mel_bins"):
            return self.floats(bins, self.frames())
        return self.floats(self.frames(), bins)

    def frames(self) -> int:
        """Convolutions halve them, to fill a table of positions if there is one."""
        return int(2 * (self.field("max_source_positions", part="audio") or FRAMES // 2))

    def audio_samples(self) -> Tensor:
        if bins := self.parts[""].get("num_mel_bins"):
            return self.floats(self.field("max_length") or FRAMES, bins)
        if self.field("codebook_size"):  # a codec's sound has channels
            return self.floats(self.field("audio_channels") or 1, SAMPLES)
        return self.floats(SAMPLES)

    def series(self) -> Tensor:
        channels = self.field("num_input_channels")
        return self.floats(
            self.field("context_length") or FRAMES, *([channels] if channels else [])
        )

    def latents(self) -> Tensor:
        size = self.field("sample_size") or LATENT_SIDE
        sides = size if isinstance(size, list | tuple) else (size, size)
        return self.floats(self.field("in_channels"), *sides)

    def context(self) -> Tensor:
        width = self.field("caption_channels", "cross_attention_dim", "joint_attention_dim")
        return self.floats(DECODER_LENGTH, width)
