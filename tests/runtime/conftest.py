from runtime.databases import database, new_schema, path, url  # noqa: F401
