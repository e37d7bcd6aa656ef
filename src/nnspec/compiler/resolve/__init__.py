"""From a `Spec` and a variant to a checked `Model`.

model       params, inputs and the spec's own assertions
overrides   a caller's value for a param
graphs      walks a graph's nodes, and the blocks that they call
control     the nodes with `experts`, `scan` or `times`
resolver    finds ops and blocks by name, and remembers each distinct call
reuse       copies the blocks that new params leave alone from the last check
calls       applies one primitive or block to its inputs
primitives  checks an op's arguments and applies its shape rule
batch       what no op may do with the results of `AcrossBatch` and `Unbatch`
scope       what names and references mean inside a graph
sharing     whether two calls can be one module
reporter    collects a graph's problems
problems    carries a fault out to the place where the user can fix it
advice      which input sizes would fit
absent      hints for an op that exists elsewhere
lints       checks that need no shapes; `waste` warns of work that nothing reads
task        the `task` section
renaming    where a checkpoint keeps each tensor; `parts` says so for one part of a model
standalone  one variant, written out as a spec of its own
"""

from nnspec.compiler.resolve.model import Checked, check, resolve
from nnspec.compiler.resolve.overrides import override

__all__ = ["Checked", "check", "override", "resolve"]
