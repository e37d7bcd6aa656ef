"""Names that stay close to the author's.

all       `name_all`, which runs the next four
classes   blocks; `roles` tells those of one class apart
ports     their inputs and outputs
nodes     their nodes
params    the params of blocks and of the model, and which of them a poster can do without
"""
