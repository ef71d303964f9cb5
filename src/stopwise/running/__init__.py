"""The runner, which makes a procedure's calls, and its journal."""
