# UNLESS-EXIT stops the retries, PRE_SKIP succeeds, and a rescue file lists what is done.
nodes
cat >d.dag <<'EOF'
JOB a node.sub
JOB skipped node.sub
JOB after node.sub
VARS a do="exit 3"
RETRY a 4 UNLESS-EXIT 3
SCRIPT PRE skipped /bin/false
PRE_SKIP skipped 1
PARENT a CHILD after
EOF
run_dag d.dag; show trace; grep '^DONE' d.dag.rescue001
attrs $dag DAG_Status DAG_NodesTotal DAG_NodesDone DAG_NodesFailed
