"""Proves that a module is the network that a spec describes.

methods     picks one of the two checks
exact       the check for what nnspec built: the same ops, arguments and wires
graphs      the torch.fx graphs of what calling a module does
trace       such a graph as a flat graph of our ops
control     reads the loops of experts and scans; `helpers` knows generated helper code
comparison  matches that with the spec's, and explains the first difference
against     the check for any other module, by running both
"""
