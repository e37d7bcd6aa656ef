"""Everything that needs torch.

build     runs generated source
expected  the steps that the spec calls for, written out flat
trace     the steps that a module takes, read from torch.fx
verify    compares the two
weights   loads checkpoints
"""
