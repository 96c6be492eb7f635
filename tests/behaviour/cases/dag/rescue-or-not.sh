# Which endings leave a rescue file.
nodes
printf 'JOB a node.sub\nJOB ok node.sub\nVARS a do="exit 1"\nFINAL f node.sub\n' >mended.dag
printf 'JOB a node.sub\nFINAL f node.sub\nVARS f do="exit 3"\n' >spoilt.dag
printf 'JOB a node.sub\nJOB b node.sub\nPARENT a CHILD b\nVARS a do="exit 1"\nABORT-DAG-ON a 1 RETURN 0\n' >content.dag
printf 'JOB a node.sub\nJOB b node.sub\nPARENT a CHILD b\nABORT-DAG-ON a 0 RETURN 2\n' >early.dag
printf 'JOB a node.sub\nSCRIPT PRE a /bin/false\nABORT-DAG-ON a 1\nRETRY a 3\n' >pre.dag
for name in mended spoilt content early pre; do eval "$name=$(submit_dag $name.dag)"; done
for name in mended spoilt content early pre; do
  eval "id=\$$name"; finish $id
  echo "$name: $(attrs $id ExitCode)" $(test -e $name.dag.rescue001 && echo rescue $(grep '^DONE' $name.dag.rescue001))
done
