import asyncio

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import kiteline.hub  # noqa: F401  # for every feature's tables
from kiteline.kernel import events
from kiteline.store import schema
from kiteline.store.database import Store, metadata


@pytest.fixture
def with_store(tmp_path):
    def run(scenario):
        async def main():
            store = Store(str(tmp_path / "db"))
            try:
                return await scenario(store)
            finally:
                store.close()

        return asyncio.run(main())

    return run


def test_the_migrations_make_the_tables_that_the_code_declares(with_store):
    def differences(tx):
        return compare_metadata(MigrationContext.configure(tx.connection), metadata)

    async def scenario(store):
        await store.write(schema.migrate)
        await store.write(schema.upgrade)
        assert await store.read(differences) == []

    with_store(scenario)


def test_a_later_format_is_refused(with_store):
    async def scenario(store):
        await store.write(schema.upgrade)
        await store.write(
            lambda tx: tx.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
        )
        with pytest.raises(schema.NewerFormat):
            await store.write(schema.upgrade)

    with_store(scenario)


def test_a_failed_change_takes_nothing_else_in_its_commit_with_it(with_store):
    journal, effects = events.Journal(), []

    def change(name):
        def apply(tx):
            journal.append(tx, "owner", "topic", [(name, {})])
            tx.after_commit(lambda: effects.append(name))
            if name == "bad":
                raise ValueError

        return apply

    async def scenario(store):
        await store.write(schema.upgrade)
        results = await asyncio.gather(
            *(store.write(change(n)) for n in ("a", "bad", "b")), return_exceptions=True
        )
        assert [type(result) for result in results] == [type(None), ValueError, type(None)]
        stored, _ = await store.read(lambda tx: events.read(tx, 0, 10, topic="topic"))
        assert [(event.seq, event.name) for event in stored] == [(1, "a"), (2, "b")]
        assert effects == ["a", "b"]

    with_store(scenario)


def test_pruning_spares_what_is_still_needed(with_store):
    async def scenario(store):
        await store.write(schema.upgrade)
        for topic in "abab":
            await store.write(
                lambda tx, t=topic: events.Journal().append(tx, "owner", t, [("e", {})])
            )
        assert not await store.write(lambda tx: events.prune(tx, before=0, keep_after=None))
        assert await store.write(lambda tx: events.prune(tx, before=2**62, keep_after=3))
        assert await store.read(lambda tx: [events.horizon(tx, topic) for topic in "abc"]) == [
            3,
            2,
            0,
        ]

    with_store(scenario)
