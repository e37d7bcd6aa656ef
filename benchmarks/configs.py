"""Whether specs that are imported from configs follow their fields."""

import json
import time
import warnings
from functools import partial

from sweep.isolation import isolated

# Common architectures, each from its config class's defaults.
KINDS = [
    *("bert", "roberta", "distilbert", "albert", "electra", "t5"),
    *("gpt2", "gptj", "gpt_neox", "opt", "bloom", "starcoder2", "granite"),
    *("llama", "mistral", "mixtral", "qwen2", "qwen3", "gemma", "phi", "phi3", "olmo"),
]
# What `--set` is given for each role, under the names that configs use for it.
CHANGES = {
    "depth": (5, ("num_hidden_layers", "n_layer", "n_layers", "num_layers")),
    "width": (960, ("hidden_size", "n_embd", "dim", "d_model")),
    "heads": (6, ("num_attention_heads", "n_head", "n_heads", "num_heads")),
    "shared heads": (3, ("num_key_value_heads",)),
    "vocabulary": (60_001, ("vocab_size",)),
}


def configs(folder, *kinds):
    import transformers.models.llama.modeling_llama  # noqa: F401  (once, for all children)

    import nnspec.importing.configs.pipeline  # noqa: F401

    warnings.simplefilter("ignore")
    rows = []
    for kind in kinds or KINDS:
        rows.append(isolated(partial(_measure, kind, folder), 100, 10, folder))
        print(f"{kind:<14}", *(f"{name}: {value}" for name, value in rows[-1].items()), flush=True)
    print(f"{sum(row.get('exact') is True for row in rows)} of {len(rows)} have the exact count")


def _measure(kind, folder):
    import torch
    import transformers

    import nnspec

    fields = json.loads(transformers.AutoConfig.for_model(kind).to_json_string(use_diff=False))
    (file := folder / f"{kind}.json").write_text(json.dumps(fields))
    start = time.process_time()
    try:
        arch = nnspec.from_config(file)
        yield {"seconds": round(time.process_time() - start, 1), "lines": arch.text.count("\n")}
        arch.save(folder / f"{kind}.yaml", force=True)
        settings = {
            name: new for new, names in CHANGES.values() for name in names if name in fields
        }
        found = nnspec.loads(arch.text, **settings).parameters
    except nnspec.NnspecError as error:
        yield {"error": " ".join(str(error).split())[:200]}
        return
    fields |= settings
    if "layer_types" in fields:
        fields["layer_types"] = fields["layer_types"][: CHANGES["depth"][0]]
    with torch.device("meta"):
        module = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(**fields))
    yield {"exact": found == sum(weight.numel() for weight in module.parameters())}
