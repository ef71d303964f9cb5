"""One ask/tell procedure for each verb that calls a model. No I/O."""
