"""From files to a `Spec`. Nothing here knows about ops or shapes.

document     YAML to a tree in which every value has its position
loader       finds files, and follows `extends` and `imports`
inherit      lays a child's document over its parent's; `edits` rewrites the result
reader       the finished tree to the dataclasses of `spec`; `values` reads each leaf
weights      the `weights` section: its data, its reading and its inheritance
expressions  the syntax tree of an expression; `parser` makes it and `evaluate` runs it
"""
