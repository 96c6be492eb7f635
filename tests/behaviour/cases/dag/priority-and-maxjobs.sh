# Under -maxjobs, nodes go by PRIORITY, which their jobs get too, with that of -priority added.
nodes
printf 'JOB low node.sub\nJOB plain node.sub\nPRIORITY low -3\nINCLUDE more\n' >d.dag
printf 'JOB high node.sub\nPRIORITY high 5\n' >more
run_dag -maxjobs 1 -priority 10 d.dag; show trace
condor_history -constraint "DAGManJobId == $dag" -af DAGNodeName JobPrio | sort
