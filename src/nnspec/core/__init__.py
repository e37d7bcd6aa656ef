"""What every other part stands on. It imports none of them.

diagnostics  positions, faults and errors
limits       the bounds on a spec; `rules` says what a value must be
tensors      the types that flow along wires
walks        plain graph searches
fitting      the exact ratio or offset between two columns of numbers
files        writes files whole, and only over those that `stamps` marks as ours
collecting   spares the garbage collector
extras       optional dependencies
"""
