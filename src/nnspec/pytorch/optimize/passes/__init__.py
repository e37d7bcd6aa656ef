"""One rewrite in each file. A pass takes a `Program`, and must hold at every input size."""
