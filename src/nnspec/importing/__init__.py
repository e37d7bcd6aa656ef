"""Writes a spec for an existing model, and proves it against that model.

pipeline   the whole journey, for an `nn.Module`
modules/   the front end: runs a module, and gives a flat graph for each input size
recover/   turns flat graphs into a spec; it needs no torch, and would suit any front end
checking   compares the model that the spec builds with the module
"""
