"""From YAML to a checked graph, to PyTorch source, to a verified module.

    language   files to a Spec: YAML, expressions, `extends`, `edits`, imports
    ops        one definition for each primitive
    resolve    a Spec and a variant to a checked Model (graph.py), with every shape known
    codegen    a Model to Python source
    optimize   a module to a faster copy of it, for inference
    runtime    source to a module; verification; weights

Only `runtime` and `optimize` import torch, which alone takes seconds.
"""
