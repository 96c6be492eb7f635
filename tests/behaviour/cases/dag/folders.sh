# DIR places a node's submit file, job and scripts, below the DIR of its splice.
mkdir -p part/deep
echo 'echo "$1 in ${PWD##*/}"' | prog part/deep/where
echo 'echo "$1 in ${PWD##*/}" >pre.out' | prog part/deep/pre
printf 'executable = where\narguments = $(JOB)\noutput = job.out\nshould_transfer_files = NO\nqueue\n' >part/deep/n.sub
printf 'JOB a n.sub DIR deep\nSCRIPT PRE a pre $JOB\n' >part/p.dag
echo 'SPLICE p p.dag DIR part' >d.dag
run_dag d.dag; show part/deep/job.out part/deep/pre.out
