"""When a schedule is due, across the changes of the clocks."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteline.kernel.errors import KitelineError
from kiteline.schedules import timing
from kiteline.schedules.timing import Timing

CHANGES = [
    ("Europe/Berlin", "2027-03-28"),
    ("Europe/Berlin", "2027-10-31"),
    ("America/New_York", "2027-03-14"),
    ("America/New_York", "2027-11-07"),
    ("Australia/Lord_Howe", "2027-04-04"),
    ("Australia/Lord_Howe", "2027-10-03"),
]


def ms(text, zone="UTC"):
    return round(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp() * 1000)


def parsed(zone="Europe/Berlin", **when):
    unsaid = dict.fromkeys(("at", "after", "every", "cron"))
    return timing.parse(ms("2027-01-02 12:00"), zone, **unsaid | when)


@given(
    st.sampled_from(CHANGES), st.integers(0, 12), st.sampled_from([0, 15, 30]), st.integers(0, 90)
)
def test_a_daily_time_comes_once_a_day_by_the_clock(change, hour, minute, lateness):
    """However late each run is noticed, also within the hour that comes twice."""
    zone, day = change
    daily, time = (
        Timing(zone, cron=f"{minute} {hour} * * *"),
        ms(day, zone) - 2 * 86_400_000 - 7_200_000,
    )
    runs = []
    for _ in range(5):
        runs.append(datetime.fromtimestamp((time := daily.after(time)) / 1000, ZoneInfo(zone)))
        time += lateness * 60_000
    assert [run.date() - runs[0].date() for run in runs] == list(map(timedelta, range(5)))
    for run in runs:
        meant = run.replace(hour=hour, minute=minute)
        exists = meant.astimezone(UTC).astimezone(run.tzinfo) == meant.replace(fold=0)
        assert run == meant or (not exists and run - meant <= timedelta(hours=1))


@given(st.sampled_from(CHANGES), st.integers(0, 6 * 3600_000))
def test_a_frequent_cron_keeps_its_pace_through_a_change(change, offset):
    time = ms(change[1], change[0]) + offset
    assert 0 < Timing(change[0], cron="*/15 * * * *").after(time) - time <= 15 * 60_000


@given(st.integers(0, 10**12), st.integers(1000, 10**9), st.integers(0, 10**13))
def test_an_interval_never_drifts(start, every, time):
    due = Timing("UTC", at=start, every_ms=every).after(time)
    assert (due > time, (due - start) % every) == (True, 0)
    assert due == start or due - every <= time


@pytest.mark.parametrize(
    ("when", "due"),
    [
        ({"at": "9:00"}, "2027-01-03 08:00"),
        ({"at": " 2027-07-01t9:00 "}, "2027-07-01 07:00"),
        ({"at": "2027-10-31 02:30+01:00"}, "2027-10-31 01:30"),
        ({"after": "1 Hour 30min"}, "2027-01-02 13:30"),
        ({"every": "1d", "at": "2027-01-01 09:00"}, "2027-01-03 08:00"),
        ({"cron": " 0  9 * * mon-fri", "zone": "new york"}, "2027-01-04 14:00"),
    ],
)
def test_times_as_people_type_them(when, due):
    assert parsed(**when).after(ms("2027-01-02 12:00")) == ms(due)


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ({"at": "2027-10-31 02:30"}, "comes twice"),
        ({"at": "2027-03-28 02:30"}, "comes never"),
        ({"at": "03/04/2027"}, "is no time"),
        ({"every": "10"}, "no length of time"),
        ({"every": "1 month"}, "no length of time"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "0 0 30 2 *"}, "cannot be used"),
        ({"cron": "@daily", "zone": "../etc/passwd"}, "no time zone"),
    ],
)
def test_what_is_unclear_is_refused(when, message):
    with pytest.raises(KitelineError, match=message):
        parsed(**when)
