"""From YAML to a checked graph, to PyTorch source, to a verified module.

    language   files to a Spec: YAML, expressions, `extends`, `edits`, imports
    ops        one definition for each primitive
    resolve    a Spec and a variant to a checked Model (graph.py), with every shape known
    codegen    a Model to Python source
    optimize   a module to a faster copy of it, for inference
    runtime    source to a module; verification; weights

Beside them stands what they have in common:

    graph        the checked Model, and `tensors` what flows through it
    diagnostics  positions, faults and errors; `limits` bounds a spec, and `rules` its values
    attention    finds written-out attention, for `codegen` and for verification
    difference   what changed between two Models
    renaming     where a checkpoint keeps each tensor
    task         how a model's input and outputs relate to a photo
    walks        plain graph searches

Only `runtime` and `optimize` import torch, which alone takes seconds.
"""
