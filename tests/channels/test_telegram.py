import asyncio
import logging
import struct
import traceback

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kiteline.adapters.telegram import rendering
from kiteline.channels import splitting
from kiteline.channels.interface import Button, Later, Never, Outgoing, SignedOut, Upload
from tests.channels.platforms import telegram
from tests.channels.test_contract import Trial, running

MARKS = [
    *'*_`~[]()<>!#|&\\"-\t\n @\x01🪁',
    *("**", "~~", "```", "\n\n", "\n```\n", "\n- ", "\n1. ", "\n> ", "\n# ", "\n    ", "\n---\n"),
    *("](https://example.com/", "](", "![", "]: ", ' "', '")', "https://example.com/", "&nbsp;"),
    *("<https://example.com>", "@someone", "<!here>", "<@U1>", "](tg://user?id=1)", "&#1;"),
]
FIRST_WORD = 0x4E00


@st.composite
def any_markdown(draw):
    """Each word is one character that occurs once, so it can be looked for however it is split."""
    pieces = draw(st.lists(st.sampled_from([*MARKS, *[None] * 20]), min_size=10, max_size=40))
    pieces *= draw(st.sampled_from([1] * 15 + [60]))
    return "".join(piece or chr(FIRST_WORD + index) for index, piece in enumerate(pieces))


def words(text):
    return {character for character in text if FIRST_WORD <= ord(character) <= 0x9FFF}


def shown(markdown):
    text, entities = rendering.render(markdown)
    return telegram.read(text, [entity.to_dict() for entity in entities])


@pytest.fixture
def platform(request, tmp_path_factory):
    started = telegram.start(request, tmp_path_factory)
    yield started
    started.close()


def play(platform, scenario, cursor=None):
    async def once():
        async with running(platform, cursor) as trial:
            return await scenario(trial)

    return asyncio.run(once())


@settings(max_examples=300)
@given(any_markdown())
@example("@**someone** 一")
@example("> " * 30 + "一")
@example('[一<https://example.com>丁](https://example.com/七 "万")')
@example("[一]: https://example.com/丁\n\n```七 万\n丈\n```")
@example("![一![丁](七)](https://example.com)\n\n> **@someone `万`**\n> ```\n> 丈\n> ```")
@example("[一](https://example.com/" + "a" * 12_000 + "丁)")
def test_any_markdown_is_accepted_whole_and_alerts_nobody(markdown):
    parts = [shown(part) for part in splitting.split(markdown, rendering.fits)]
    assert words("".join(text for text, _, _ in parts)) == words(markdown)
    assert not any(notifies for _, _, notifies in parts)


@pytest.mark.parametrize(
    ("markdown", "text"),
    [
        ("https://example.com/__init__.py, *a*", "https://example.com/__init__.py, a"),
        ("**https://example.com/a_(b)**.", "https://example.com/a_(b)."),
        (
            "[it](src/a_b.py) [here](http://localhost:1)",
            "it (src/a_b.py) here (http://localhost:1)",
        ),
        ("3. a\n4. b\n    - c\n\nd", "3. a\n4. b\n    • c\n\nd"),
        ("| a | b |\n|---|---|\n| 1 | 2 | 3 |", "| a | b |\n|---|---|\n| 1 | 2 | 3 |"),
        ("```go\nif a {\n\tb\n}\n```", "if a {\n    b\n}"),
        ("#", "#"),
    ],
)
def test_what_telegram_cannot_style_is_written_out(markdown, text):
    assert shown(markdown)[0] == text


def test_entities_are_placed_in_utf16_units():
    _, entities = rendering.render("🪁 **b🪁** ~~s~~\n\n```python\nx\n```")
    assert [(e.type, e.offset, e.length, e.language) for e in entities] == [
        ("bold", 3, 3, None),
        ("strikethrough", 7, 1, None),
        ("pre", 10, 1, "python"),
    ]


@pytest.mark.parametrize(
    ("markdown", "parts"),
    [("🪁" * 2048, 1), ("🪁" * 2049, 2), ("`a` " * 100, 1), ("`a` " * 101, 2)],
    ids=["4096 units", "more", "100 entities", "more entities"],
)
def test_a_part_is_as_large_as_telegram_allows(markdown, parts):
    assert len(splitting.split(markdown, rendering.fits)) == parts


def test_only_what_addresses_this_bot_is_a_mention(platform):
    async def scenario(trial):
        chat = platform.new_chat(group=True)
        own = platform.chats[chat].messages[int(await trial.send(chat, "its own"))]
        for text in ("/steer@Kiteline_bot on", "/stop@other_bot", "@kiteline_bot2 a"):
            platform.say(chat, text)
        platform.say(chat, "ask @kiteline_bot")
        platform.say(chat, "a reply", reply_to_message=own, message_thread_id=own["message_id"])
        platform.say(chat, "a topic", reply_to_message=own | topic)
        assert [(m.text, m.mentioned, m.thread) for m in await trial.hear(6)] == [
            ("/steer on", True, None),
            ("/stop@other_bot", False, None),
            ("@kiteline_bot2 a", False, None),
            ("ask @kiteline_bot", True, None),
            ("a reply", True, None),
            ("a topic", False, None),
        ]

    topic = {"forum_topic_created": {"name": "Opened by the bot", "icon_color": 7322096}}
    play(platform, scenario)


def test_anonymous_admins_channels_and_bots_are_not_verified(platform):
    async def scenario(trial):
        chat = platform.new_chat(group=True)
        channel = {"id": -1009, "type": "channel", "title": "News"}
        stand_in = {"id": 777000, "is_bot": False, "first_name": "Telegram"}
        platform.say(chat, "admin", sender_chat=platform.chats[chat].about)
        platform.say(chat, "linked", sender_chat=channel, **{"from": stand_in})
        platform.say(chat, "bot", **{"from": {"id": 9, "is_bot": True, "first_name": "Other"}})
        platform.deliver("channel_post", {"message_id": 1, "date": 1, "chat": channel, "text": "a"})
        heard = await trial.hear(4)
        assert [m.sender for m in heard] == [chat, "-1009", "9", "-1009"]
        assert not any(m.verified for m in heard)

    play(platform, scenario)


def test_code_and_hidden_links_reach_the_agent(platform):
    async def scenario(trial):
        entities = [
            {"type": "code", "offset": 3, "length": 2},
            {"type": "text_link", "offset": 6, "length": 4, "url": "https://example.com"},
        ]
        platform.say(platform.new_chat(), "🪁 ls here", entities=entities)
        assert (await trial.hear(1))[0].text == "🪁 `ls` here (https://example.com)"

    play(platform, scenario)


def test_it_begins_from_now_and_later_pages_through_what_it_missed(platform):
    async def first(trial):
        platform.say(chat, "after")
        assert [m.text for m in await trial.hear(1)] == ["after"]
        return trial.cursor

    async def second(trial):
        assert [m.text for m in await trial.hear(250)] == missed

    chat, missed = platform.new_chat(), [str(number) for number in range(250)]
    for _ in range(2):
        platform.say(chat, "before")
    cursor = play(platform, first)
    for text in missed:
        platform.say(chat, text)
    play(platform, second, cursor)


def test_a_cursor_from_before_the_ids_began_anew_loses_nothing(platform):
    async def scenario(trial):
        assert (await trial.hear(1))[0].text == "waiting"

    platform.say(platform.new_chat(), "waiting")
    play(platform, scenario, str(platform.next_update + 1_000_000))


def test_a_press_is_answered_and_keeps_its_topic(platform):
    async def scenario(trial):
        topic = platform.new_thread(chat := platform.new_chat(group=True))
        sent = await trial.send(chat, "May I?", thread=topic, buttons=[Button("Yes", "y" * 64)])
        for _ in range(2):
            platform.press(chat, sent, "Yes", person="second")
        press, _ = await trial.hear(2)
        assert (press.thread, press.mentioned, press.sender_name) == (topic, True, "second")
        await trial.until(lambda: not platform.unanswered)
        await trial.send(chat, "Thanks", thread=topic, answers=press.id)
        for _ in range(2):
            await trial.adapter.edit(sent, Outgoing("e" * 24, chat, "Allowed."))
        assert [seen.text for seen in platform.seen(chat)] == ["Allowed.", "Thanks"]
        with pytest.raises(Never, match=r"(?i)button_data_invalid"):
            await trial.send(chat, "May I?", buttons=[Button("Yes", "é" * 33)])

    play(platform, scenario)


def test_reactions_are_those_that_telegram_has(platform):
    async def scenario(trial):
        said = platform.say(chat := platform.new_chat(), "hello")
        await trial.adapter.react(chat, None, said, "❤\ufe0f")
        assert platform.reactions(chat, said) == ["❤"]
        with pytest.raises(Never, match="👍"):
            await trial.adapter.react(chat, None, said, "🪁")

    play(platform, scenario)


def test_photos_go_both_ways_and_an_odd_one_goes_as_a_document(platform, tmp_path):
    async def scenario(trial):
        platform.say(chat := platform.new_chat(), "", file=("a.jpg", b"\xff\xd8 large"))
        [file] = (await trial.hear(1))[0].files
        await trial.adapter.download(file, tmp_path / "a.jpg")
        assert (tmp_path / "a.jpg").read_bytes() == b"\xff\xd8 large"
        (tmp_path / "long.png").write_bytes(b"\x89PNG".ljust(16) + struct.pack(">II", 100, 9000))
        for name, kind in (("a.jpg", "photo"), ("long.png", "document")):
            sent = await trial.send(chat, file=Upload(name, str(tmp_path / name)))
            assert kind in platform.chats[chat].messages[int(sent)]
        await trial.send(chat, file=Upload('报告 "1"\n.bin', str(tmp_path / "a.jpg")))
        assert platform.seen(chat)[-1].file[0] == '报告 "1" .bin'
        platform.say(chat, "", file=("large.bin", bytes(21 << 20)))
        with pytest.raises(Never, match="too big"):
            await trial.adapter.download((await trial.hear(2))[1].files[0], tmp_path / "large")

    play(platform, scenario)


def test_the_token_is_in_no_log_and_no_error(platform, caplog, tmp_path):
    async def scenario(trial):
        platform.say(chat := platform.new_chat(), "", file=("a.bin", b"a"))
        await trial.adapter.download((await trial.hear(1))[0].files[0], tmp_path / "a")
        platform.api_sendmessage = quote_the_address
        with pytest.raises(Later, match="sendMessage") as failure:
            await trial.send(chat, "a")
        return "".join(traceback.format_exception(failure.value))

    def quote_the_address(form):
        raise telegram.Refusal(f"No route to /bot{telegram.TOKEN}/sendMessage", 502)

    with caplog.at_level(logging.DEBUG):
        told = play(platform, scenario) + caplog.text
    assert "Set Bot API URL" in told
    assert telegram.TOKEN.partition(":")[2] not in told


def test_a_webhook_and_a_malformed_token_are_explained(platform):
    async def scenario():
        for token, remedy in ((telegram.TOKEN, "deleteWebhook"), ("not a\ntoken", "BotFather")):
            trial = Trial(platform, platform.settings | {"TELEGRAM_BOT_TOKEN": token})
            with pytest.raises(SignedOut, match=remedy):
                await trial.adapter.listen(trial, None)
            await trial.adapter.close()

    platform.webhook = True
    asyncio.run(scenario())
