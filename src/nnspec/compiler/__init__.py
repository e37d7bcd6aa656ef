"""From YAML to a checked graph, and on to PyTorch source. Nothing here needs torch.

language  text to a `Spec`: YAML, expressions, `extends`, `edits`, imports
ops       one definition for each primitive
graph     the checked graph
resolve   a `Spec` and a variant to that graph
codegen   that graph to Python source
"""
