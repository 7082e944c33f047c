"""The `roost` command. Each verb is a function from its arguments to an exit code, imported when asked for."""
