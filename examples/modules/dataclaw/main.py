"""kiteline call dataclaw.query '{"sql": "SELECT * FROM users LIMIT 10"}'"""

import sqlite3
from contextlib import closing

from kiteline.module import Code, KitelineError, Module

SAMPLE = "CREATE TABLE users (id, name); INSERT INTO users VALUES (1, 'first'), (2, 'second')"
READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)

module = Module()


@module.method(role="viewer")
def query(sql: str) -> list[dict]:
    """Run one statement that only reads."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SAMPLE)
        database.row_factory = sqlite3.Row
        database.set_authorizer(lambda action, *_: 0 if action in READING else sqlite3.SQLITE_DENY)
        try:
            return [dict(row) for row in database.execute(sql)]
        except sqlite3.Error as error:
            raise KitelineError(Code.BAD_PARAMS, f"SQLite: {error}.", "Give one SELECT.") from None


module.run()
