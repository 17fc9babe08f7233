"""The public functions. Each joins the numerics to files, and has a command of the same name."""
