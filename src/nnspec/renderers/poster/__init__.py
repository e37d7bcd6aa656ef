"""What a poster says, before anything has a position.

content    the data: panels of boxes and edges
sketch     one graph as boxes, with plumbing folded away
captions   the words on a box
arguments  which of an op's arguments those words list
merging    one caption for a box that stands for several calls
constructs what is said of experts, scans, and frozen and training-only nodes
panels     which blocks get a panel
tags       the names that carry a tensor between panels
variants   the variant table, and the family view with its symbolic widths
views      the whole poster, the overview, the family, or one panel
"""
