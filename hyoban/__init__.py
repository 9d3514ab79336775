"""The command line, file readers, the local stack and the report."""
