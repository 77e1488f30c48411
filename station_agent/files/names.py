"""When two names that people typed, of a site or a sample, are the same name."""

from unicodedata import normalize


def name_key(name: str) -> str:
    """A key shared by names that differ only in case, spacing, character width or a final full stop."""
    return " ".join(normalize("NFKC", name).casefold().split()).rstrip(".。")
