# Escapes in VARS, a variable that refers to others, and the job's own log beside the DAG's.
printf 'for word; do echo "[$word]"; done\n' | prog words
printf 'executable = words\narguments = "$(x) $(y)"\noutput = $(JOB).out\nlog = own.log\nqueue\n' >w.sub
cat >d.dag <<'EOF'
JOB a w.sub
JOB b w.sub
VARS a x="'one two' \"\"q\"\"" y = "back\\slash"
VARS b x="$(JOB)-$(y)-$(RETRY)" y="first"
VARS b y="second"
PARENT a CHILD b
EOF
run_dag d.dag; show a.out b.out; events own.log; grep -c 'DAG Node: a' own.log
