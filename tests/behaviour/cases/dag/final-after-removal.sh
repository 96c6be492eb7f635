# The FINAL node runs when the DAG is removed, before the DAG leaves the queue.
nodes
echo 'echo "$*" >>trace' | prog note
cat >d.dag <<'EOF'
JOB slow node.sub
FINAL last node.sub
VARS slow do="touch up; sleep 100"
SCRIPT PRE last note pre $DAG_STATUS $FAILED_COUNT
EOF
dag=$(submit_dag d.dag); poll test -e up
try rm condor_rm $dag; finish $dag
attrs $dag JobStatus; show trace; yesno rescue test -e d.dag.rescue001
