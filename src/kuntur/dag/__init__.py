"""DAGMan's language: from a DAG file to a workflow, and from a node to its jobs."""
