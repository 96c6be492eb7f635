"""Why a job stopped: one small rule for each way in which HTCondor stops a job."""
