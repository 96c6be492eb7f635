# A held DAG lets its running job finish and starts no other, until it is released.
nodes
cat >d.dag <<'EOF'
JOB a node.sub
JOB b node.sub
VARS a do="touch up; until [ -e go ]; do sleep 1; done"
PARENT a CHILD b
EOF
dag=$(submit_dag d.dag); poll test -e up
try hold condor_hold $dag; await $dag 'JobStatus == 5'; touch go
cleared() { [ -z "$(condor_q -constraint "DAGManJobId == $dag" -af ProcId)" ]; }; poll cleared
show trace
try release condor_release $dag; finish $dag
attrs $dag JobStatus ExitCode DAG_NodesTotal DAG_NodesDone; show trace
