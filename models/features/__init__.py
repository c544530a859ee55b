"""The networks' inputs: nodes, their tokens and features, and the graph that links them."""
