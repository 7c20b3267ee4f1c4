"""The `pidnet` command. Each module imports what is heavy only when it runs."""
