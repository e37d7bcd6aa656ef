"""A model in words and tables.

summary  shapes and costs
diff     changes
compare  several networks in one table
dot      the whole graph, for Graphviz
tables   tables in each format
"""
