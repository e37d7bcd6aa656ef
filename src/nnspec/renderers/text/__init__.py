"""A model in words and tables.

summary  shapes and costs
diff     changes
dot      the whole graph, for Graphviz
tables   plain and Markdown tables
"""
