"""Turns flat graphs into a spec. It knows no framework: a front end hands it plain data.

pipeline  `recover_spec`, which runs the rest in this order
steps     what a front end gives: steps that carry their scopes, names and weights' keys
sizes     one graph for all input sizes, with formulas for the numbers that vary; `resizing`
          borrows those of a like program
tidy      drops idle steps, and respells reshapes; `attention` folds written-out attention,
          `splits` joins slices, and `sources` gives each block its own constants
constructs  the markers round the one copy of a body that `experts`, `scan` or `times` runs
functions settles which of the source's functions are blocks, and folds plumbing; `loops` compares
          a loop's turns, and `arithmetic` folds preprocessing and long sums
tree      groups steps by scope, and finds shared weights; `containers` says which of those stay
blocks    finds one block for the calls of a class; `copies` finds repeats, and `groups` makes
          blocks of what recurs
naming/   names things, from the legal words that `spelling` gives
params    sets each node's arguments, with params for what differs between calls; `sequences`
          writes what differs between copies, and `family` between variants
renames   finds rules under which the source's weights load, and `checkpoints` writes them
drawing/  chooses the blocks that get no panel
writer    lays the blocks out as a spec, for the language's printer
"""
