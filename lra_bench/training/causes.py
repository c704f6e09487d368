"""Word a library's error for a message of our own."""


def first_line(error: object) -> str:
    """Of an error or its description. Libraries follow their cause with pages of advice."""
    return str(error).strip().partition("\n")[0]
