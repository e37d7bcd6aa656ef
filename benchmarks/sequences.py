"""Experts and scans beside transformers' own, by CPU time on one thread, in float32."""

import time
from functools import partial

from timing import race, show

ROUNDS = 9


def mixtrals():
    """Eight experts of an eighth the width, and both ways in which transformers runs them."""
    from transformers import MixtralConfig, MixtralForCausalLM

    def reference(implementation):
        config = MixtralConfig(
            hidden_size=512,
            num_hidden_layers=2,
            num_attention_heads=8,
            num_key_value_heads=2,
            intermediate_size=1792,
            vocab_size=1000,
            use_cache=False,
            experts_implementation=implementation,
        )
        return MixtralForCausalLM(config)

    sizes = {"embed": 512, "depth": 2, "heads": 8, "kv_heads": 2, "hidden": 1792}
    return "mixtral", sizes, {name: reference(name) for name in ("grouped_mm", "eager")}


def mambas():
    """Two layers of the 130M model. On a CPU, transformers runs a loop."""
    from transformers import MambaConfig, MambaForCausalLM

    config = MambaConfig(num_hidden_layers=2, vocab_size=1000, use_cache=False)
    return "mamba", {"depth": 2}, {"loop": MambaForCausalLM(config)}


def infer(network, ids):
    import torch

    with torch.no_grad():
        network(ids)


def train(network, ids):
    network.zero_grad()
    found = network(ids)
    getattr(found, "logits", found).square().mean().backward()


def sequences(folder):
    import torch

    import nnspec

    torch.set_num_threads(1)
    torch.manual_seed(0)
    for spec, sizes, references in (mixtrals(), mambas()):
        arch = nnspec.load(spec, vocabulary=1000, **sizes)
        networks = {f"transformers, {name}": x for name, x in references.items()}
        networks["build()"] = arch.build()
        # The same weights, so that the same experts are chosen.
        state = next(iter(references.values())).state_dict()
        arch.load_weights(networks["build()"], state)
        for reference in references.values():
            reference.load_state_dict(state)
        for shape in ((1, 16), (2, 128)):
            ids = torch.randint(1000, shape)
            for what, step in (("forward", infer), ("forward and backward", train)):
                jobs = {name: partial(step, x, ids) for name, x in networks.items()}
                costs = race(jobs, ROUNDS, clock=time.process_time)
                show(f"{spec} on {shape[0]} × {shape[1]} tokens, {what}", costs, next(iter(jobs)))
