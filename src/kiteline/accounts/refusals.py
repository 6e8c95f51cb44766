"""Why someone is not let in: a stable name, and the words that the API's clients show."""

from enum import Enum

from kiteline.kernel.errors import Code, KitelineError

_BAD, _NO = Code.BAD_PARAMS, Code.UNAUTHORIZED


class Why(Enum):
    PHONE_MISSING = _BAD, "手机号不能为空", "No phone is given.", "Give one."
    PHONE_INVALID = (
        _BAD,
        "手机号格式不正确",
        "That is no mobile number of mainland China.",
        "Give its 11 digits.",
    )
    CODE_TYPE_INVALID = _BAD, "验证码类型不正确", "There is no such type of code.", "Use LOGIN."
    CODE_MISSING = _BAD, "验证码不能为空", "No code is given.", "Give the one from the SMS."
    CODE_INVALID = _BAD, "验证码格式不正确", "That is no code.", "Give its six digits."
    DEVICE_MISSING = (
        _BAD,
        "当前客户端版本过低，请前往https://www.evolai.cn升级新版本客户端",
        "No device is named.",
        "Give deviceId.",
    )
    PASSWORD_WEAK = (
        _BAD,
        "密码长度须为8到256个字符",
        "A password has 8 to 256 characters.",
        "Choose another.",
    )
    REQUEST_INVALID = _BAD, "请求参数不正确", "The request cannot be read.", "Send a JSON object."
    SENT_TOO_OFTEN = Code.LIMIT, "发送过于频繁，请稍后再试", "Too many codes were sent.", "Wait."
    TOO_MANY_ATTEMPTS = (
        Code.LIMIT,
        "尝试次数过多，请稍后再试",
        "Too many guesses were wrong.",
        "Wait.",
    )
    SEND_FAILED = (
        Code.UNAVAILABLE,
        "短信发送失败，请稍后重试",
        "The SMS was not sent.",
        "Try again.",
    )
    CODE_WRONG = _NO, "验证码错误或已过期", "That code is wrong, used or expired.", "Get another."
    PASSWORD_WRONG = _NO, "手机号或密码错误", "The phone or the password is wrong.", "Try again."
    NO_ACCOUNT = (
        _NO,
        "该手机号尚未开通，请联系管理员",
        "That phone has no account.",
        "Ask the hub's owner.",
    )
    DISABLED = _NO, "账号已被停用，请联系管理员", "The account is disabled.", "Ask the hub's owner."
    TOKEN_INVALID = (
        _NO,
        "Token已失效，请重新登录",
        "The token is wrong or expired.",
        "Sign in again.",
    )
    ACCOUNTS_OFF = (
        _NO,
        "账号功能未开启，请联系管理员",
        "This hub has no accounts.",
        "Its owner can set `enabled = true` under [accounts] in config.toml.",
    )


class Refused(KitelineError):
    def __init__(self, why: Why, retry_after: int | None = None) -> None:
        code, self.words, message, remedy = why.value
        wait = {"retryAfter": retry_after} if retry_after else {}
        super().__init__(code, message, remedy, reason=why.name, **wait)
        self.why = why
