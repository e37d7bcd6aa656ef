"""The front end for an `nn.Module`: from runs of it to flat graphs of our ops.

wrappers    gets the module ready to run; `examples` reads its example, and `saved` its keys
probing     finds where its inputs have the batch, and which sizes it takes
trials      runs the module at several sizes, with its own weights and with sensitive ones
constructs  rewrites a run, so that what `experts` and `loops` find is one copy of its body;
            `experts_body` cuts out one expert, and `markers` translates the edges of a body
readouts    puts a weight back where the code read it as a Python number
scopes      describes each call of a submodule as plain data; `places` lines up those of two runs
idioms      finds code that spells out a norm or an activation
training    adds the dropout and the stopped gradients of a run in training mode
translate   ATen calls to our ops; `claims` does that through each op's `from_aten`
calls       the tables of the other calls, which these fill: `layouts`, `sources`, `indexing`,
            `products`, `composites` and `layers`
stateful    recurrent and deformable layers, whose calls spell their weights another way
spectra     Fourier transforms, and the complex tensors around them
constants   tensors that no input reaches
tables      large ones, by their pattern; `frequencies` knows those of positions
assignment  writes to a slice; `masking` finds reads by a mask that are written back
builder     adds the steps, given axes as the module's code has them
batch       follows the batch through code that moves it or folds other axes into it
branches    inputs that may take the other side of a test of their values
partial     translates round what has no op; `regions` finds those stretches of the run
notes       what the spec leaves out
"""
