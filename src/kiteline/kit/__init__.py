"""The manager's kit: a skill, a charter and deny rules, where each agent looks for them."""
