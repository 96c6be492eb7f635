# A node that is DONE releases its children, though its own parent fails.
nodes
cat >d.dag <<'EOF'
JOB a node.sub
JOB b node.sub DONE
JOB c node.sub
VARS a do="exit 1"
PARENT a CHILD b
PARENT b CHILD c
EOF
run_dag d.dag; sort trace
