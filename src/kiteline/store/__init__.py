"""The database: transactions, group commits and migrations. Features keep their own tables."""
