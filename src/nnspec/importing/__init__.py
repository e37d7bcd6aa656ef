"""Writes a spec for an existing model, and proves it against that model.

pipeline   the whole journey, for an `nn.Module`; `factories` runs it for each variant
configs/   makes a module of a transformers or diffusers config, and imports that
modules/   the front end: runs a module, and gives a flat graph for each input size
recover/   turns flat graphs into a spec; it needs no torch, and would suit any front end
settings   makes params of a model's arguments, from the weightless runs of `probes`
checking   compares the model that the spec builds with the module; `thinning` skips the copies
           in a large one, and `stepping` compares a step of training
drafts     a spec that has passed; `enlarging` takes one from a small size to the example's
"""
