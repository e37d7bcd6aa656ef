"""The poster hints of an imported spec. The page can still open whatever they close.

choice    `choose_drawing`, which asks the next three
closing   blocks that are always one box
inlining  blocks that are drawn in their callers
sheet     twins, and what a crowded sheet has no room for
stacking  the turns of a loop, as one box
"""
