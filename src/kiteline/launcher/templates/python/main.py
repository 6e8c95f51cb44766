from kiteline.module import Module

module = Module()


@module.method(role="viewer")
async def greet(name: str = "world") -> str:
    """Say hello."""
    return f"Hello, {name}."


module.run()
