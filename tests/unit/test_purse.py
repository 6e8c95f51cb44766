"""The arithmetic of credits, and the bounds that are put on a call."""

import json

from hypothesis import given
from hypothesis import strategies as st

from kiteline.accounts import purse as sums
from kiteline.accounts.purse import CREDIT, Purse
from kiteline.config import Model, Plan, Plans
from kiteline.egress.calls import ModelCall
from kiteline.egress.meter import Tokens
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.shapes import HOUR

PLANS = Plans(free=Plan(20, 1), pro=Plan(100, 7))
POTS = ("codex", "general", "credits")
prices, counts = st.floats(0, 10_000), st.integers(0, 10**6)
models = st.builds(Model, st.just("openai"), prices, prices, st.none() | prices, st.none() | prices)
times = st.integers(1, 50 * HOUR)


@given(st.integers(0, 100 * CREDIT), st.none() | times, st.lists(times, min_size=1))
def test_recovery_is_the_same_however_often_it_is_looked_at(start, ends, looks):
    first = often = Purse({"credits": start}, plan="pro", plan_ends=ends)
    entered = 0
    for time in sorted(looks):
        often, moves = sums.caught_up(often, PLANS, time)
        entered += sum(move.amounts["credits"] for move in moves)

    once = sums.caught_up(first, PLANS, max(looks))[0]
    assert (once.pots, once.plan, once.recovered_at) == (often.pots, often.plan, often.recovered_at)
    assert often.pots["credits"] == start + entered <= sums.terms_of(often, PLANS).limit * CREDIT


def test_credits_recover_at_each_full_hour():
    purse = Purse(plan="pro", counted_at=HOUR - 1)
    later, [move] = sums.caught_up(purse, PLANS, 3 * HOUR + 5)
    assert (later.pots, move.time) == ({"credits": 21 * CREDIT}, 3 * HOUR)


@given(st.fixed_dictionaries(dict.fromkeys(POTS, counts)), st.lists(counts))
def test_no_more_is_held_than_there_is(pots, wishes):
    purse = Purse(pots)
    for number, wish in enumerate(wishes):
        purse = purse.holding(str(number), purse.share(POTS, wish))

    assert min(map(purse.free, POTS)) >= 0
    assert sum(map(purse.free, POTS)) == max(0, sum(pots.values()) - sum(wishes))


@given(models, st.integers(0, 10**10), counts, counts, counts, counts)
def test_what_is_affordable_costs_no_more_however_it_is_cached(model, amount, a, b, c, wanted):
    output = sums.affordable_output(amount, a + b + c, wanted, model)
    if output >= 0:
        most = sums.most_cost(a + b + c, output, model)
        assert sums.cost_of(Tokens(a, output, b, c), model) <= most <= amount
    if output < wanted:
        assert sums.most_cost(a + b + c, output + 1, model) > amount


LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
names = st.sampled_from(
    [
        *LIMITS,
        "n",
        "stream",
        "stream_options",
        "thinking",
        "budget_tokens",
        "tools",
        "type",
        "generationConfig",
    ]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 5000) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2),
)
paths = st.sampled_from(
    ["v1/messages", "chat/completions", "responses", "models/m:generateContent"]
)


@given(paths, st.dictionaries(names, values, max_size=3), st.integers(1025, 2000))
def test_any_request_is_refused_or_limited(path, fields, limit):
    try:
        call = ModelCall(path, json.dumps(fields | {"model": "m"}).encode())
        call.refuse_extras(LIMITS)
        call.most_input(1000), call.choices, call.wanted_output, call.least_output
        limited = ModelCall(path, call.limited_to(limit, "openai"))
    except KitelineError:
        return
    assert (limited.wanted_output, limited.lacks_usage) == (limit, False)
