from mongodb_fixtures import client, db, server

__all__ = ["client", "db", "server"]
