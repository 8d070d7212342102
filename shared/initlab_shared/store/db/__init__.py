"""Connections, tables, and what differs between PostgreSQL and SQLite."""
