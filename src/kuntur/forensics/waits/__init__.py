"""Why a job waits: one small rule for each thing that keeps an HTCondor job idle."""
