"""Workflows: graphs of nodes, each of which becomes jobs once its parents are done."""
