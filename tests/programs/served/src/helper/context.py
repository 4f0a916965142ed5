from dataclasses import dataclass


@dataclass(kw_only=True)
class Context:
    model: str = "small"
    most_results: int = 10
