import ast
import string
from pathlib import Path

import kiteline
from kiteline.kernel import wording


def fields(template):
    return {field for _, field, _, _ in string.Formatter().parse(template) if field}


def test_each_message_has_its_chinese_with_the_same_fields():
    said = {
        call.args[0].value: {keyword.arg for keyword in call.keywords}
        for file in Path(kiteline.__file__).parent.rglob("*.py")
        for call in ast.walk(ast.parse(file.read_text()))
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "say"
    }
    assert {english: fields(english) for english in said} == said
    assert {english: fields(chinese) for english, chinese in wording.chinese().items()} == said
