"""Generated questions with exact solvers."""
