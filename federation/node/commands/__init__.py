"""The subcommands of `conferra-node`. Each module imports what is heavy only when its command runs."""
