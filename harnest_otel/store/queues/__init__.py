"""Work that waits: traces to assemble, jobs to run, observations to watch and results to send."""
