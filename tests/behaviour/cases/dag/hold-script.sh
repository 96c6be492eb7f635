# A HOLD script runs when a node's job is held, and a POST script sees that it was then removed.
nodes
echo 'echo "$*" >>notes' | prog note
cat >d.dag <<'EOF'
JOB a node.sub
VARS a do="touch up; sleep 100"
SCRIPT HOLD a note held $JOB $RETRY
SCRIPT POST a note post $RETURN
EOF
dag=$(submit_dag d.dag); poll test -e up
job=$(condor_q -constraint "DAGManJobId == $dag" -af ClusterId)
try hold condor_hold $job; poll test -e notes
try rm condor_rm $job; finish $dag
attrs $dag ExitCode; show notes; events d.dag.nodes.log 004 016
