"""HTCondor's file formats: submit descriptions, configuration, job transforms and the job event log."""
