"""The checked graph, and what can be worked out from it alone.

checked      one variant of a spec, with every value and shape known
modes        the ways in which a node runs; `flows` follows results through them
flat         a network as one list of steps; `expanded` writes a model out that way
network      a model as a networkx graph
keeping      marks inner tensors for a model to return
attention    finds written-out attention, so that it can be fused; `causal` knows its mask
fusing       the parameters that inference needs; `memory` is the peak of its activations
fingerprint  a digest of the network; `difference` says what changed between two
"""
