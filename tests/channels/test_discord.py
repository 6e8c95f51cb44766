"""What is particular to Discord."""

import asyncio
import os
import re
import string
import time
from types import SimpleNamespace

import discord
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kiteline.adapters.discord import failures, sending
from kiteline.adapters.discord.adapter import Discord
from kiteline.adapters.discord.cursor import Cursor, id_at
from kiteline.adapters.discord.gateway import Client
from kiteline.adapters.discord.markup import render
from kiteline.channels.interface import MAX_FILE, Button, Later, Never, Outgoing, SignedOut, Upload
from kiteline.channels.splitting import utf16_length
from kiteline.kernel.shapes import now
from tests.channels.platforms import discord as fake
from tests.channels.platforms.discord import displayed
from tests.channels.test_contract import Trial, running


@pytest.fixture
def platform(request, tmp_path_factory):
    started = fake.start(request, tmp_path_factory)
    yield started
    started.close()


@pytest.fixture
def run(platform):
    async def once(scenario, cursor):
        async with running(platform, cursor) as trial:
            return await scenario(trial)

    return lambda scenario, cursor=None: asyncio.run(once(scenario, cursor))


async def texts(trial, last):
    await trial.until(lambda: last in [message.text for message in list(trial.heard.values())])
    return [message.text for message in trial.heard.values()]


async def cursor_of(trial):
    return trial.cursor


@pytest.mark.parametrize(
    ("markdown", "content"),
    [
        ("__bold__ _slanted_ ~~gone~~", "**bold** *slanted* ~~gone~~"),
        ("a || b || c", r"a \|\| b \|\| c"),
        ("<@1> <#2> <t:3>", r"\<@1> \<#2> \<t:3>"),
        ("-# small\n\n1\\. one", "\\-# small\n\n1\\. one"),
        ("##### deep", "### deep"),
        ("(https://a.example/__init__.py).", "(<https://a.example/__init__.py>)."),
        ("**https://a.example/x_(y)**", "**<https://a.example/x_(y)>**"),
        ("[docs](https://a.example/x_y)", "docs (<https://a.example/x_y>)"),
        ("[https://a.example](https://a.example)", "<https://a.example>"),
        ("[1]: https://a.example", r"\[1]: <https://a.example>"),
        ("**`**kwargs`**", "`**kwargs`"),
        ("``a`b``", "`` a`b ``"),
        ("~~~py\n```\n~~~", "```py\n``\u200b`\n```"),
        ("3. a\n   - b\n4. c\n   ```\n   d\n   ```", "3. a\n   - b\n4. c\n   ```\nd\n```"),
        ("> a\n> > b", "> a\n> \n> b"),
        ("|a|b|\n|-|-|\n|long|c|d|", "```\na    | b\n---- | - | -\nlong | c | d\n```"),
    ],
)
def test_markdown_is_rewritten_where_discord_reads_it_differently(markdown, content):
    assert render(markdown) == content


@given(st.text(string.punctuation + "a1 é🪁", min_size=1).map(str.strip).filter(bool))
def test_literal_text_is_shown_as_it_is(text):
    markdown = re.sub(f"[{re.escape(string.punctuation)}]", r"\\\g<0>", text)
    assert displayed(render(markdown)) == (text, [])


MARKS = ["*", "**", "__", "~~", "||", "`", "\n```\n", "\n", "\n\n", " ", "\n> ", "\n- ", "\n# "]
MARKS += ["|", "\n|-|-|\n", "[", "](", ")", "<", "\\", " https://a.example/", "🪁" * 150, "_" * 300]


@settings(max_examples=50)
@given(st.lists(st.sampled_from(MARKS), min_size=20, max_size=120))
def test_every_part_fits_and_no_word_is_lost(marks):
    parts = Discord({}).split("".join(f"{mark}Q{n} " for n, mark in enumerate(marks)))
    contents = [render(part) for part in parts]
    assert all(0 < utf16_length(content) <= 2000 for content in contents)
    assert set(re.findall(r"Q(\d+)", "".join(contents))) == set(map(str, range(len(marks))))


@pytest.mark.parametrize("markdown", [">" * 500 + " deep", "*" * 900 + "deep" + "*" * 900])
def test_endless_nesting_keeps_its_text(markdown):
    assert "deep" in render(markdown)


@given(st.lists(st.integers(0, 60_000).map(lambda ms: id_at(1_800_000_000_000 + ms)), min_size=1))
def test_a_cursor_never_goes_back_or_to_before_it_began(ids):
    cursor, starts = Cursor(began=min(ids)), []
    for message in ids:
        cursor.advance_in_server(1, message)
        cursor.advance_in_direct_chat(2, message)
        cursor = Cursor.decode(cursor.encode())
        starts.append(cursor.start_in_server(1))
    assert [min(ids), *starts, max(ids)] == sorted([min(ids), *starts, max(ids)])
    assert (cursor.start_in_direct_chat(2), cursor.start_in_server(3)) == (max(ids), min(ids))


def test_it_catches_up_in_order_across_pages_and_threads(platform, run):
    group, closed = platform.new_chat(group=True), platform.new_chat(group=True)
    platform.say(group, "before its first start")
    time.sleep(0.002)  # Ids tell the time to a millisecond.
    cursor = run(cursor_of)
    thread = platform.new_thread(group)
    platform.say(closed, "private")
    platform.shut_out(closed)
    missed = [(str(n), None if n % 3 else thread) for n in range(330)]
    for text, place in missed:
        platform.say(group, text, thread=place)

    async def scenario(trial):
        await trial.hear(1)
        await trial.do("say", group, "live")
        await texts(trial, "live")
        assert [(m.text, m.thread) for m in trial.heard.values()] == [*missed, ("live", None)]
        assert {(m.chat, m.chat_name) for m in trial.heard.values()} == {(group, "#general")}

    run(scenario, cursor)
    assert platform.answered[403] == 0  # Too many would get the address banned.


def test_dying_in_the_middle_of_catching_up_loses_nothing(platform, run, monkeypatch):
    monkeypatch.setattr("kiteline.adapters.discord.cursor._OVERLAP", 0)
    cursor, groups = run(cursor_of), [platform.new_chat(group=True) for _ in range(2)]
    for number in range(240):
        platform.say(groups[number % 2], str(number))

    async def scenario(trial):
        store = trial.receive

        async def fail_once(messages, cursor=None):
            if len(trial.heard) >= 100:
                trial.receive = store
                raise ConnectionError
            await store(messages, cursor)

        trial.receive = fail_once
        heard = await trial.hear(240)
        assert [int(m.text) for m in heard if m.chat == groups[1]] == list(range(1, 240, 2))
        assert trial.receive == store

    run(scenario, cursor)


def test_a_first_direct_message_that_was_missed_comes_before_the_next(platform, run):
    cursor, chat = run(cursor_of), platform.new_chat()
    platform.say(chat, "missed")

    async def scenario(trial):
        await trial.until(lambda: platform.sessions_left == 998)
        await trial.do("say", chat, "next")
        assert await texts(trial, "next") == ["missed", "next"]

    run(scenario, cursor)


@pytest.mark.parametrize("resumable", [True, False])
def test_a_broken_session_loses_nothing(platform, run, monkeypatch, resumable):
    group = platform.new_chat(group=True)

    async def write_instead_of_waiting(client, shard, *, initial):
        if not initial:
            platform.say(group, "between sessions")

    monkeypatch.setattr(Client, "before_identify_hook", write_instead_of_waiting)

    async def scenario(trial):
        await trial.do("drop_gateway", resumable=resumable)
        await trial.do("say", group, "meanwhile")
        await texts(trial, "meanwhile")
        await trial.do("say", group, "after")
        expected = {"meanwhile", "after"} | (set() if resumable else {"between sessions"})
        assert set(await texts(trial, "after")) == expected
        assert platform.sessions_left == (999 if resumable else 998)

    run(scenario)


def test_a_server_that_was_unavailable_is_caught_up(platform, run):
    async def scenario(trial):
        group = await trial.do("new_chat", group=True)
        await trial.do("set_server_available", False)
        await trial.do("say", group, "meanwhile")
        await trial.do("set_server_available", True)
        await trial.do("say", group, "after")
        assert await texts(trial, "after") == ["meanwhile", "after"]

    run(scenario)


def test_it_hears_only_people_and_knows_when_it_is_meant(platform, run):
    async def scenario(trial):
        group = await trial.do("new_chat", group=True)
        own = platform.channels[group].messages[await trial.send(group, "own")]
        other = {"id": "7", "username": "other", "discriminator": "0", "avatar": None}
        reference = {"message_id": own["id"], "channel_id": group}
        forward = {"type": 0, "content": "/stop", "embeds": [], "attachments": []}
        forward |= {"timestamp": own["timestamp"], "edited_timestamp": None}
        for text, more in [
            ("bot", {"author": other | {"bot": True}}),
            ("webhook", {"author": other, "webhook_id": "7"}),
            ("a thread's name", {"type": 18}),
            ("reply", {"type": 19, "message_reference": reference, "referenced_message": own}),
            (f"<@&{platform.role}> role", {}),
            ("<@7> another", {}),
            ("", {"message_snapshots": [{"message": forward}]}),
        ]:
            await trial.do("say", group, text, **more)
        assert [(m.text, m.mentioned) for m in await trial.hear(4)] == [
            ("reply", True),
            ("role", True),
            ("<@7> another", False),
            ("> /stop", False),
        ]
        thread = await trial.do("new_thread", group, announced=False)
        await trial.do("say", group, "unannounced", thread=thread)
        said = (await trial.hear(5))[4]
        assert (said.chat, said.thread, said.opens) == (group, thread, None)

    run(scenario)


def test_a_reply_opens_a_thread_on_the_message(platform, run):
    async def scenario(trial):
        group = await trial.do("new_chat", group=True)
        await trial.do("say", group, "x" * 300, mention=True)
        [said] = await trial.hear(1)
        await trial.adapter.typing(group, said.opens)
        for text in ("one", "two"):
            await trial.send(group, text, thread=said.opens, answers=said.id)
        await trial.adapter.typing(group, said.opens)
        await trial.adapter.react(group, said.opens, said.id, "👀")
        assert [(s.text, s.thread) for s in platform.seen(group)] == [
            ("one", said.id),
            ("two", said.id),
        ]
        assert (platform.typed_in, platform.reactions(group, said.id)) == ([group, said.id], ["👀"])
        with pytest.raises(Never):
            await trial.send(group, "to a deleted thread", thread="12345")

    run(scenario)


def test_a_reply_alerts_nobody_and_needs_no_history(platform, run):
    async def scenario(trial):
        group = await trial.do("new_chat", group=True)
        asked = await trial.do("say", group, "question")
        await trial.adapter.edit(
            await trial.send(group, "one", answers=asked), Outgoing("k", group, "@everyone")
        )
        await trial.do("hide_history", group)
        await trial.send(group, "two", answers=asked)
        assert [(s.text, s.notifies) for s in platform.seen(group)] == [
            ("@everyone", False),
            ("two", False),
        ]

    run(scenario)


def test_buttons_outlive_their_process_and_a_press_is_acknowledged(platform, run):
    group = platform.new_chat(group=True)
    thread = platform.new_thread(group)
    buttons = [Button("long " * 30, "same")] * 9 + [Button("Last", "a:" + "v" * 62)]
    sent = run(lambda trial: trial.send(group, "Which?", thread=thread, buttons=buttons))

    async def scenario(trial):
        press = await trial.do("press", group, sent, "Last", person="second")
        await trial.until(lambda: platform.acknowledged == [press])
        [said] = trial.heard.values()
        assert (said.chat, said.thread, said.text) == (group, thread, buttons[-1].value)
        assert (said.sender, said.mentioned) == (platform.handle("second"), True)

    run(scenario)


def test_a_repeat_is_known_by_history_once_its_nonce_is_forgotten(
    platform, run, monkeypatch, tmp_path
):
    chat, began = platform.new_chat(), now()
    (tmp_path / "file").write_bytes(b"data")
    upload = Upload("a b.txt", str(tmp_path / "file"))

    async def attempt(trial, since=None):
        return [
            await trial.send(chat, "a_b", "text", maybe_sent_since=since),
            await trial.send(chat, "", "file", file=upload, maybe_sent_since=since),
        ]

    async def again(trial):
        assert await attempt(trial, began) == first
        assert await trial.send(chat, "a_b", "same text", maybe_sent_since=began) not in first
        await trial.do("say", chat, "new")
        await trial.send(chat, "new", maybe_sent_since=began)
        assert [seen.text for seen in platform.seen(chat)] == ["a_b", "", "a_b", "new"]

    first = run(attempt)
    platform.seconds_skipped = 3600
    monkeypatch.setattr(sending, "now", lambda: began + 3_600_000)
    run(again)


def test_a_file_outlives_its_address_and_large_ones_are_refused(platform, run, tmp_path):
    async def scenario(trial):
        chat, path = await trial.do("new_chat"), tmp_path / "file"
        for data in (b"small", bytes(MAX_FILE + 1)):
            await trial.do("say", chat, "", file=("file", data))
        small, large = await trial.hear(2)
        platform.seconds_skipped = 7 * 24 * 3600
        await trial.adapter.download(small.files[0], path)
        assert path.read_bytes() == b"small"
        with pytest.raises(Never, match="25 MiB"):
            await trial.adapter.download(large.files[0], path)
        os.truncate(path, fake.LARGEST_UPLOAD + 1)
        with pytest.raises(Never, match="413"):
            await trial.send(chat, file=Upload("file", str(path)))

    run(scenario)


@pytest.mark.parametrize(
    ("change", "calls", "failure", "words"),
    [
        ({"has_content_intent": False}, ["check", "listen"], SignedOut, "Message Content Intent"),
        ({"token": "reset"}, ["check", "listen"], SignedOut, "DISCORD_BOT_TOKEN"),
        ({"is_down": True}, ["check", "listen"], Later, "cannot be reached"),
        ({"sessions_left": 1}, ["listen"], Later, "too often"),
    ],
)
def test_it_says_why_it_cannot_listen(platform, change, calls, failure, words):
    async def scenario():
        trial = Trial(platform, platform.settings)
        await trial.adapter.check()
        vars(platform).update(change)
        for call in calls:
            arguments = (trial, None) if call == "listen" else ()
            with pytest.raises(failure, match=words) as raised:
                await asyncio.wait_for(getattr(trial.adapter, call)(*arguments), 10)
            assert fake.TOKEN not in repr(raised.value)
        await trial.adapter.close()

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("status", "body", "seconds"),
    [
        (429, "<html>banned by a proxy</html>", 600),
        (403, "<html>refused by a proxy</html>", None),
        (400, {"code": 40003, "message": "too many direct chats"}, None),
        (503, "", None),
    ],
)
def test_a_refusal_that_will_pass_is_not_final(status, body, seconds):
    headers = {"Retry-After": str(seconds)} if seconds else {}
    response = SimpleNamespace(status=status, reason="", headers=headers)
    with pytest.raises(Later) as pause, failures.translated():
        raise discord.HTTPException(response, body)
    assert (pause.value.seconds, "html" in str(pause.value)) == (seconds, False)
