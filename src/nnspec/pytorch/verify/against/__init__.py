"""Checks that a module is the network that a spec describes, however its code is spelt.

Both run in float64, on the same inputs and under the same sensitive weights.

    pipeline      the whole comparison
    keys          finds the spec's weights in the module
    ours          runs the spec, on ids that `placeholders` completes
    theirs        runs the module
    fingerprints  stand for the tensors of both runs
    pairing       lines the runs up, and `outputs` their outputs
    verdict       decides, and lists what was not compared
    blame         names the step where the runs part
    thresholds    compares the limits and tests that the values may not reach
    training      compares what only training shows
    sizes         carries a comparison on small inputs over to the spec's size
    replay        shows two records at that size to be equal, with few numbers
"""
