"""A server's request for input, as the questions that the hub asks everywhere else."""

from typing import Any

import msgspec

from kiteline.kernel.shapes import Shape
from kiteline.runner import questions
from kiteline.runner.acp import Elicitation
from kiteline.runner.vocabulary import Answers, Outcome, Question


class Inquiry(Shape, frozen=True):
    message: str
    questions: list[Question]
    url: str | None = None  # a page to visit, in place of questions

    @classmethod
    def of(cls, request: dict[str, Any]) -> "Inquiry | None":
        """None for a form that the protocol does not allow."""
        if request.get("mode") == "url":
            return cls(request["message"], [], request["url"])
        try:
            form = msgspec.convert(request, Elicitation)  # ACP took its forms from MCP.
        except msgspec.ValidationError:
            return None
        return cls(form.message, questions.from_form(form))

    def reply(self, outcome: Outcome, answers: Answers) -> dict[str, Any]:
        """Raises if the answers do not fit."""
        if outcome not in ("answer", "allow"):
            return {"action": "decline" if outcome == "deny" else "cancel"}
        content = {} if self.url else {"content": questions.to_content(self.questions, answers)}
        return {"action": "accept"} | content
