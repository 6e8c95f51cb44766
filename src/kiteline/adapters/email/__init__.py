from kiteline.channels.interface import Kind, Setting

KIND = Kind(
    title="E-mail",
    adapter="kiteline.adapters.email.adapter:Email",
    needs=["aiosmtplib", "imapclient", "markdown_it"],
    settings=[
        Setting("EMAIL_ADDRESS", "The address of the bot's own mailbox"),
        Setting("EMAIL_PASSWORD", "Its password: a long, generated one", secret=True),
        Setting("EMAIL_IMAP", "imaps://HOST[:PORT], or imap://HOST[:PORT] for STARTTLS"),
        Setting("EMAIL_SMTP", "smtps://HOST[:PORT], or smtp://HOST[:PORT] for STARTTLS"),
        Setting("EMAIL_USERNAME", "The name to log in with, if not the address", default=""),
        Setting(
            "EMAIL_AUTHSERV_ID",
            "The name with which your mail server begins its Authentication-Results header. "
            "Without it, only replies to the bot's own mail prove their sender",
            default="",
        ),
    ],
    set_up=(
        "Make a mailbox for the bot alone, with IMAP and SMTP, and an app password if the provider "
        "has them. Write to it from elsewhere, and find EMAIL_AUTHSERV_ID in that mail's source: "
        "it is the first word of the topmost Authentication-Results header."
    ),
    terms="A chat is a person's address, and a thread is a mail with its replies.",
    finding_an_id="A chat's id and a person's handle are both their address, in lower case.",
    typical_use="Long requests and reports, with files, where an answer can wait.",
    default_isolation="per-thread",
    threads=True,
    buttons=False,
    edits=False,
    knows_repeats=False,
)
