"""A figure for a paper: one picture of the whole network, laid out for a physical size.

paper    sizes on paper, and the type that goes with them
detail   the levels of detail, from the fullest down
opening  which blocks open in place, and the sketch with them open
content  that sketch as boxes with few words
faces    a box's size, from its text
stack    a flow down the page, with a frame round each open block
strip    a plain chain, across the page
pyramid  a row for each resolution, and a column for each pass through them
grid     that pyramid's positions, bands and frames
wiring   the wires between boxes that already have their places
insets   the insides of closed blocks, in the room that is left
fitting  the fullest figure that fits
"""
