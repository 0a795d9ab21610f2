"""The rankgauge command: one module per subcommand."""
