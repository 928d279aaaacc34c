"""Runtimes for a model's graph, behind one contract."""
