"""From files to a `Spec`. Nothing here knows about ops or shapes.

document     YAML to a tree in which every value has its position
loader       finds files, and follows `extends` and `imports`
recent       the last few specs, which are reused while their files are unchanged
inherit      lays a child's document over its parent's
edits        finds an edit's targets; `node_edits` changes one, and `op_edits` all that call an op
files        what a name means among the documents; `mentions` finds and replaces names in them
imports      the params that imported blocks bring along, and the blocks that are hidden
reader       the finished tree to the dataclasses of `spec` and `definitions`; `nodes` and
             `constructs` read a node, and `values` each leaf
keys         the keys of each part of a spec, with their help
printing     writes a spec as a person would
task         what `predict` needs to know
figures      the figures that a spec keeps, and their sizes on paper
weights      the `weights` section: its reading and inheritance; its data is in `layouts`
             and `config`
expressions  the syntax tree of an expression; `parser` makes it and `evaluate` runs it
"""
