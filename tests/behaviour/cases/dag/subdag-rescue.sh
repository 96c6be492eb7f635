# A sub-DAG that fails has a rescue file of its own, from which its retry goes on.
nodes
mkdir in; cp node.sub in
cat >in/inner.dag <<'EOF'
JOB x node.sub
JOB y node.sub
VARS y do="test -e tried || { touch tried; exit 1; }"
PARENT x CHILD y
EOF
echo 'echo "$*" >>../trace' | prog in/note
printf 'SUBDAG EXTERNAL s inner.dag DIR in\nRETRY s 1\nSCRIPT PRE s note pre $JOB $RETRY\n' >d.dag
run_dag d.dag; show trace; ls *.rescue* in/*.rescue* 2>/dev/null
