"""The examples in the README and the docs, so that tests run the very text that users copy."""

import re

from harness import ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)


def block(page, language, holding):
    """The one block that holds this text."""
    (text,) = (text for text in blocks(page, language) if holding in text)
    return text
