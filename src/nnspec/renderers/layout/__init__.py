"""Gives a poster's content its positions. Every format is drawn from the same geometry.

geometry  the data: placed boxes and routed wires
sizing    a box's size, from its text
layers    rows, and rigid columns that keep a chain straight
ordering  the columns' order, for the fewest crossings
placing   the columns' positions, and where each wire meets its box
routing   the wires' tracks between rows
folding   a tall diagram, cut into columns
ladder    an encoder and a decoder, drawn as a U
lettering the names of wires, wherever they fit
frames    a panel's possible sizes
packing   the panels' places on the sheet
sheet     the heading, the panels and the footer together
"""
