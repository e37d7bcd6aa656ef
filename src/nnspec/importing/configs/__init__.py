"""From a transformers or diffusers config to a module and its inputs, with no weights.

Only those libraries' own classes are used, never a repository's code. Nothing here knows an
architecture: the rules rest on the words that configs and `forward` signatures share.

pipeline   the whole journey
reading    an address, a folder or a file to a `Config`
building   a `Config` to its module, with some fields changed, real or on the meta device
shrinking  the changes that make a config small
examples   inputs for such a module
published  the keys of its published checkpoint
"""
