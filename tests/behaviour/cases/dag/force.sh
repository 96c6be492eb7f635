# A DAG that has run is refused without -force, which also sets its rescue files aside.
nodes
printf 'JOB a node.sub\n' >ok.dag
run_dag ok.dag; try again condor_submit_dag ok.dag
printf 'JOB a node.sub\nJOB b node.sub\nVARS b do="test -e mended"\nPARENT a CHILD b\n' >d.dag
rm trace; run_dag d.dag; touch mended; run_dag -force d.dag
echo $(cat trace); ls d.dag.rescue*
