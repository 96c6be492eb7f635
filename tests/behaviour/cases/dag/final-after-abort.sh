# After an abort the FINAL node runs, and decides the exit code.
nodes
for verdict in true false; do
cat >$verdict.dag <<EOF
JOB bad node.sub
FINAL last node.sub
VARS bad do="exit 5"
ABORT-DAG-ON bad 5 RETURN 2
VARS last do="echo \$(DAG_STATUS) \$(FAILED_COUNT) >>trace; $verdict"
EOF
run_dag $verdict.dag; yesno rescue test -e $verdict.dag.rescue001
done
show trace
