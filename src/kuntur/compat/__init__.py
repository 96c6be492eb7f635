"""The `condor_*` commands: HTCondor's flags, output and exit codes over Kuntur."""
