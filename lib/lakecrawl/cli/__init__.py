"""The command line, which the scripts in jobs/ also use."""
