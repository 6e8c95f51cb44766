import asyncio
import json
import re
import time
from pathlib import Path

import pytest
from hypothesis import example, given, settings

from kiteline.adapters.slack import files, rendering
from kiteline.adapters.slack.adapter import SCOPES
from kiteline.channels import splitting
from kiteline.channels.interface import MAX_FILE, Button, Later, Never, SignedOut, Upload
from tests.channels.platforms import slack
from tests.channels.test_contract import Trial
from tests.channels.test_telegram import any_markdown, play, words


@pytest.fixture
def platform(request, tmp_path_factory):
    started = slack.start(request, tmp_path_factory)
    yield started
    started.close()


def texts(messages, chat):
    return [message.text for message in messages if message.chat == chat]


@settings(max_examples=300)
@given(any_markdown())
@example("一" + "&" * 9000)
@example("一" + "🪁" * 3000)
def test_any_markdown_is_accepted_whole_and_alerts_nobody(markdown):
    buttons = [Button("a" * 100, "b" * 64)] * 10
    parts = splitting.split(markdown, rendering.fits)
    seen = [slack.read(**rendering.content(part, buttons)) for part in parts]
    assert words("".join(message["text"] for message in seen)) == words(markdown)
    assert not any(message["notifies"] for message in seen)


def test_styles_and_links_are_elements_and_the_rest_stays_as_written():
    [block] = rendering.content(r"> **a** \*b\* <c> &amp; https://example.com/_d_/e.", [])["blocks"]
    address = "https://example.com/_d_/e"
    assert block["elements"] == [
        {
            "type": "rich_text_quote",
            "elements": [
                {"type": "text", "text": "a", "style": {"bold": True}},
                {"type": "text", "text": " *b* <c> & "},
                {"type": "link", "text": address, "url": address},
                {"type": "text", "text": "."},
            ],
        }
    ]


def test_incoming_text_is_as_it_was_typed(platform):
    cases = {
        "<https://example.com?a=1&amp;b=2|the site>": "the site (https://example.com?a=1&b=2)",
        "<http://setup.py|setup.py> <mailto:a@example.com|a@example.com>": "setup.py a@example.com",
        "<#C1|general> <@U2> <!here> <!subteam^S1|@team>": "#general @U2 @here @team",
        "&amp;lt; &lt;@U0BOT&gt; a:b:c": "&lt; <@U0BOT> a:b:c",
        " /status": "/status",
    }

    async def scenario(trial):
        for raw in cases:
            platform.deliver(platform.new_chat(), {"user": "U1", "text": raw})
        heard = await trial.hear(len(cases))
        assert [(m.text, m.mentioned) for m in heard] == [(text, False) for text in cases.values()]

    play(platform, scenario)


def test_it_tells_people_from_bots_and_notices_and_threads_from_openings(platform):
    async def scenario(trial):
        chat = platform.new_chat(group=True)
        asked = platform.say(chat, "both events", mention=True)
        own = await trial.send(chat, "its own", buttons=[Button("Yes", "yes")])
        platform.say(chat, "has joined", subtype="channel_join")
        platform.say(chat, "a reply", thread=own)
        platform.say(chat, "a bot", bot_id="B2", thread=asked)
        platform.press(chat, own, "Yes")
        heard = await trial.hear(4)
        assert [(m.text, m.mentioned, m.verified, m.thread, m.opens) for m in heard] == [
            ("both events", True, True, None, asked),
            ("a reply", True, True, own, None),
            ("a bot", False, False, asked, None),
            ("yes", True, True, None, own),
        ]
        assert (heard[0].sender_name, heard[0].chat_name) == ("first", "a-channel")
        assert platform.calls.count("users.info") == 1

    play(platform, scenario)


def test_an_envelope_is_acknowledged_only_once_it_is_stored(platform):
    async def scenario(trial):
        chat = await trial.direct()
        await trial.until(lambda: not platform.unacknowledged)
        assert platform.retries == 0
        trial.refusing, platform.retry_seconds = True, 0.1
        platform.say(chat, "not stored")
        await trial.until(lambda: platform.retries)

    play(platform, scenario)


def test_it_catches_up_in_order_through_pages_old_threads_and_pauses(platform):
    async def scenario(trial):
        await trial.until(lambda: "conversations.history" in platform.calls)
        for chat in chats:
            platform.say(chat, "live")
        heard = await trial.hear(3 * 9)
        assert [texts(heard, chat) for chat in chats] == [[*"01234567", "live"]] * 3
        assert platform.calls.count("apps.connections.open") == 2  # `check`, and one `listen`

    chats = [platform.new_chat(), platform.new_chat(group=True), platform.new_chat(group=True)]
    threads = [platform.new_thread(chat) for chat in chats]
    cursor = platform.say(chats[0], "stored already")
    for number in range(8):
        for chat, thread in zip(chats, threads, strict=True):
            platform.say(chat, str(number), thread=thread if number % 2 else None)
    platform.page_size = 2
    platform.refusals["conversations.history"] = [None, slack.Refusal("ratelimited", 1)]
    play(platform, scenario, cursor)


def test_a_chat_that_is_behind_holds_back_the_cursor_but_no_other_chat(platform):
    async def scenario(trial):
        await trial.until(lambda: "conversations.history" in platform.calls)
        platform.say(other, "live")
        assert ([m.text for m in await trial.hear(1)], trial.cursor) == (["live"], "1.000000")

    platform.say(platform.new_chat(group=True), "missed")
    other = platform.new_chat()
    platform.refusals["conversations.history"] = [slack.Refusal("ratelimited", 60)]
    play(platform, scenario, "1.000000")


def test_the_cursor_follows_a_minute_behind_even_past_a_chat_that_is_closed(platform):
    async def scenario(trial):
        await trial.until(lambda: float(trial.cursor) > 1)
        assert float(trial.cursor) == pytest.approx(time.time() - 60, abs=10)
        platform.clock = (int(time.time()) + 1000) * 10**6
        said = platform.say(chat, "much later")
        await trial.hear(1)
        assert float(trial.cursor) == pytest.approx(float(said) - 60, abs=0.01)

    chat = platform.new_chat()
    platform.refusals["conversations.history"] = [slack.Refusal("not_in_channel")]
    play(platform, scenario, "1.000000")


def test_it_begins_from_now_and_loses_nothing_when_asked_to_reconnect(platform):
    async def scenario(trial):
        platform.ask_to_reconnect()
        platform.say(chat, "between")
        await trial.until(lambda: "conversations.history" in platform.calls)
        platform.say(chat, "after")
        assert texts(await trial.hear(2), chat) == ["between", "after"]

    platform.say(chat := platform.new_chat(), "before")
    play(platform, scenario)


@pytest.mark.parametrize("in_thread", [False, True])
def test_a_repeated_part_or_file_is_found_on_any_page(platform, tmp_path, in_thread):
    async def scenario(trial):
        chat, began = platform.new_chat(group=True), int(1000 * time.time())
        where = {"thread": platform.new_thread(chat) if in_thread else None}
        (tmp_path / "a").write_bytes(b"a")
        file = Upload("a", str(tmp_path / "a"))
        forged = {"event_type": "kiteline_part", "event_payload": {"key": "0"}}

        async def send_all():
            for _ in range(3):
                platform.say(chat, "chatter", metadata=forged, **where)
            return [
                await trial.send(chat, key=str(key), maybe_sent_since=began, **where, **part)
                for key, part in enumerate([{"text": "a"}, {"file": file}] * 2)
            ]

        assert await send_all() == await send_all()
        assert [bool(seen.file) for seen in platform.seen(chat)] == [False, True] * 2

    platform.page_size = 2
    play(platform, scenario)


def test_a_file_elsewhere_is_not_asked_for_and_a_large_one_is_refused(platform, tmp_path):
    async def scenario(trial):
        chat = platform.new_chat()
        for data in (b"external", b"moved", bytes(MAX_FILE + 1)):
            platform.say(chat, "", file=("a", data))
        external, moved, large = [message.files[0] for message in await trial.hear(3)]
        platform.files[external.reference]["url_private"] = f"{elsewhere.url}/api/auth.test"
        platform.files[moved.reference]["moved_to"] = f"{elsewhere.url}/api/auth.test"
        for file in (external, moved, large):
            with pytest.raises(Never):
                await trial.adapter.download(file, tmp_path / "got")
        assert (elsewhere.calls, (tmp_path / "got").exists()) == ([], False)

    elsewhere = slack.Slack()
    try:
        play(platform, scenario)
    finally:
        elsewhere.close()


@pytest.mark.parametrize(
    ("url", "trusted"),
    [
        ("https://files.slack.com/files-pri/T1-F1/a", True),
        ("http://files.slack.com/a", False),
        ("https://files.slack.com.example.com/a", False),
        ("https://files.slack.com@example.com/a", False),
    ],
)
def test_only_slacks_file_hosts_are_trusted(url, trusted):
    assert files.is_slacks(url, "https://slack.com/api/") == trusted


def test_reactions_go_by_slacks_names(platform):
    async def scenario(trial):
        said = platform.say(chat := platform.new_chat(), "hello")
        for emoji in ("❤\ufe0f", "👍🏽", ":kite:"):
            await trial.adapter.react(chat, None, said, emoji)
        assert platform.reactions(chat, said) == ["❤", "👍", "🪁"]
        with pytest.raises(Never, match="name"):
            await trial.adapter.react(chat, None, said, "🪁")

    play(platform, scenario)


@pytest.mark.parametrize(
    ("error", "failure"),
    [("internal_error", Later), ("not_in_channel", Never), ("token_revoked", SignedOut)],
)
def test_errors_are_told_apart_and_nothing_is_tried_twice(platform, error, failure):
    async def scenario(trial):
        with pytest.raises(failure, match=error):
            await trial.send(platform.new_chat(), "a")
        assert platform.calls.count("chat.postMessage") == 1

    platform.refusals["chat.postMessage"] = [slack.Refusal(error)]
    play(platform, scenario)


def test_a_wrong_app_token_and_a_missing_scope_are_named(platform):
    async def check(match, **changes):
        trial = Trial(platform, platform.settings | changes)
        with pytest.raises(SignedOut, match=match):
            await trial.adapter.check()
        await trial.adapter.close()

    asyncio.run(check("SLACK_APP_TOKEN", SLACK_APP_TOKEN=slack.BOT_TOKEN))
    platform.scopes.remove("im:history")
    asyncio.run(check("SLACK_BOT_TOKEN lacks im:history"))


def test_the_documented_manifest_has_the_scopes_that_are_needed(platform):
    page = (Path(__file__).parents[2] / "docs/channels/slack.md").read_text()
    manifest = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    assert set(manifest["oauth_config"]["scopes"]["bot"]) == SCOPES == platform.scopes
