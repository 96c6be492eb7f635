"""HTCondor's submit language: from a submit file to job ads."""
