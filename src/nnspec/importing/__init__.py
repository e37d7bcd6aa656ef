"""Writes a spec for an existing module, and proves it against that module.

pipeline    the whole journey
trials      runs the module at several sizes, with its own weights and with sensitive ones
translate   ATen calls to our ops, through each op's `from_aten`
calls       the rest, which `layouts`, `composites` and `layers` translate
constants   what no input reaches; `assignment` translates writes to a slice
builder     adds those ops as `steps`, with axes mapped round the `batch`
sizes       one program for all sizes, with formulas for the numbers that vary
tidy        drops idle steps, and respells reshapes
tree        steps grouped by module call, with repeats and shared weights
blocks      one block for the calls of a class; `naming` names things, `params` sets arguments
renames     rules under which the module's state dict loads
writer      the YAML, with values from `text`
checking    the spec's model against the module
"""
