"""What a poster says, before anything has a position.

content    the data: panels of boxes and edges
sketch     one graph as boxes, with plumbing folded away
hidden     the nodes that get no box
captions   the words on a box
kinds      what a block mostly is
contents   what a closed block holds
chains     or its convolutions in their order
equations  or what it computes
arguments  which of an op's arguments those words list
roles      whether a node's name says more than its op
merging    one caption for a box that stands for several calls
switches   a block's switches in words
features   what sets two forms of a block apart
forms      which form each box is, and how those without a panel differ
heads      where a graph attends, with how many heads and how far
attending  what a box of attention says
striding   which calls of a block shrink or enlarge their map
covering   whether a panel can list the sizes of a simpler form too
carrying   what one step of a loop hands to the next
listing    the values of those calls, side by side
symbols    or as letters, with a table
schedules  a table of the settings of a repeat's copies
constructs what is said of experts, scans, and frozen and training-only nodes
panels     which blocks get a panel
sections   the boxes and wires in one
titles     their titles
tags       the names that carry a tensor between panels
wires      one wire for a list, and tags for a tensor that many boxes read
stacks     one box for numbered nodes
terminals  one box or tag for a numbered run of inputs or outputs
selecting  the nodes that a pattern names, highlighted or hidden
marking    a difference between two models, as marks on boxes
variants   the variant table, and the family view with its symbolic widths
views      the whole poster, the overview, the family, or one panel

`remembering` caches what depends on one graph alone.
"""
