"""The allow list for mounts."""

from tests.support.bench import SHELL, fill, steps, succeeding


def test_mounts_that_are_refused(kiteline):
    home = kiteline.home
    fill(home, dict.fromkeys(["in/a", "in/.netrc", "out/kept/a", "other/a", ".ssh/id"], ""))
    (home / "in/away").symlink_to(home / "other")
    (home / "in/keys").symlink_to(home / ".ssh")
    roots = '"~/in", "~/out:rw", "~/out/kept"'
    for more, mount, reason in [
        ("", "~/other", "outside mount_roots"),
        ("", "~/in/away", "which leads to"),
        ("", "~/in/../other", "outside mount_roots"),
        ("", "~/in/missing", "not a file or a folder"),
        ("", "~/in/.netrc", "holds credentials"),
        ("", "~/in:rw", "is read-only"),
        ("", "~/out/kept:rw", "is read-only"),
        ("", "~/out:rw", "out/kept is read-only"),
        (', "/:rw"', "~/in/keys", "holds credentials"),
        (', "/:rw"', "~", "contains your home"),
        (', "/:rw"', "~/.kiteline/config.toml:rw", "hub's state"),
        (', "/:rw"', "/usr:rw", "system folder"),
    ]:
        kiteline.configure(f"mount_roots = [{roots}{more}]")
        assert reason in kiteline.shell("true", "--mount", mount, status=1).stderr, mount
    kiteline.configure('mounts = ["~/in/.netrc"]')
    assert "secrets set" in kiteline.shell("true", status=1).stderr


def test_a_writable_mount_gives_no_way_round_a_scope_or_deny_all(kiteline):
    fill(kiteline.home, {"code/project/a": "", "code/cache/a": ""})
    kiteline.configure('mount_roots = ["~/code:rw"]\nmounts = ["~/code/cache:rw"]')
    where = ("--cwd", "~/code/project")
    assert (
        "contains the workspace"
        in kiteline.shell("true", *where, "--mount=~/code:rw", status=1).stderr
    )
    kiteline.shell("touch b", *where, "--scope=a", "--mount=~/code/project:rw", status=1)
    assert not (kiteline.home / "code/project/b").exists()
    kiteline.shell("touch ~/code/cache/b")
    assert (
        "Read-only"
        in kiteline(
            "run", "--agent=puppet", "--deny-all", steps(["sneak", "touch ~/code/cache/c"])
        ).stdout
    )


def test_a_mount_is_there_by_the_name_that_it_was_given(kiteline):
    fill(kiteline.folder, {"disk/data/set": ""})
    (kiteline.home / "data").symlink_to(kiteline.folder / "disk/data")
    kiteline.configure('mount_roots = ["~/data"]')
    assert succeeding(kiteline, "ls ~/data/set", options=["--mount=~/data"]) == ["ls ~/data/set"]


def test_a_link_that_an_agent_has_left_leads_no_mount_out(kiteline):
    fill(
        kiteline.home,
        {"private/diary": "", "other/a": "", "project/docs/a": "", "project/.env": "x"},
    )
    kiteline.configure('mounts = ["~/project", "~/project/docs"]')
    kiteline.shell("grep x .env && rm -r docs && ln -s ../private docs")
    for settings, options in [
        ('mounts = ["~/project/docs"]', ()),
        ('mount_roots = ["~/project/docs:rw"]', ("--mount", "~/project/docs:rw")),
    ]:
        kiteline.configure(settings)
        refusal = kiteline.shell("true", "--cwd", "~/other", *options, status=1)
        assert "a link that an agent could have made" in refusal.stderr


def test_credentials_are_hidden_where_their_links_lead(kiteline):
    fill(kiteline.home, {"dotfiles/ssh/key": "", "dotfiles/vimrc": ""})
    (kiteline.home / ".ssh").symlink_to("dotfiles/ssh")
    kiteline.configure('mounts = ["~/dotfiles"]')
    looks = ["ls ~/dotfiles/vimrc", "ls ~/dotfiles/ssh/key"]
    assert succeeding(kiteline, *looks) == looks[:1]


def test_no_sandbox_can_write_the_settings(kiteline):
    (kiteline.state / "config.toml").rename(kiteline.workspace / "kiteline.toml")
    (kiteline.state / "config.toml").symlink_to(kiteline.workspace / "kiteline.toml")
    assert "holds the hub's settings" in kiteline("run", *SHELL, "true", status=1).stderr
