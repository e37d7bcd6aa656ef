"""Bounds on a spec, far above any real model, so that a runaway one is refused quickly."""

FILE_BYTES = 2_000_000
FILES = 32
YAML_DEPTH = 32
YAML_VALUES = 200_000  # over all files, with aliases expanded; each term of a string counts
VARIANTS = 100
EXPRESSION_DEPTH = 64
INTEGER = 2**63 - 1
LIST_ITEMS = 4096  # of a computed list, nested items included; also the letters of a word
LIST_DEPTH = 8
AXES = 16
BLOCK_DEPTH = 32
COPIES = 4096  # of one `repeat`, or parts of one split
EXPANDED_NODES = 1_000_000  # with every block and repeat written out
DISTINCT_NODES = 20_000  # counting identical calls of a block once
STEPS = 500_000  # of arithmetic and wiring, to check one variant
REPORTS = 50  # errors before checking stops; also warnings
