"""The command line. Numerical libraries load only when a command runs."""
