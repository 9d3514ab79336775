"""A private Postgres and Redis with hyoban's own processes, for one machine."""
