"""Turns flat graphs into a spec. It knows no framework: a front end hands it plain data.

pipeline  `recover_spec`, which runs the rest in this order
steps     what a front end gives: steps that carry their scopes, names and weights' keys
sizes     one graph for all input sizes, with formulas for the numbers that vary
tidy      drops idle steps, and respells reshapes
constructs  the markers round the one copy of a body that `experts`, `scan` or `times` runs
tree      groups steps by scope, and finds repeats and shared weights
blocks    finds one block for the calls of a class; `naming` names things
params    sets each node's arguments, with params for what differs between calls
renames   finds rules under which the source's weights load
writer    lays the blocks out as a spec, for the language's printer
"""
