"""Everything that reads or writes the database. Functions take an open connection."""
