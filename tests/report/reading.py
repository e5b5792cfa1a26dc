"""The words of a report, without the marks of its format."""

import html
import re


def words_of(text, format):
    if format == "html":
        body = re.sub(r"(?s)<script.*?</script>", "", text.partition("</h1>")[2])
        text = html.unescape(re.sub(r"<[^>]*>", " ", re.sub(r"<wbr>|</?(b|span)>", "", body)))
    elif format == "markdown":
        text = re.sub(r"\\(.)|\*\*|\|", lambda found: found[1] or " ", text)
    return " ".join(text.replace("─", "").split())


def tokens(text):
    """Its words and figures. A narrow terminal breaks a metric's name at its underscores and bracket."""
    return re.findall(r"[-+~±]?\d[\d.,]*%?|[^\W\d_]+", text)


def lacking(said, shown):
    """The first few words of `said` that `shown` does not have in that order; empty if it has them all."""
    words, left = tokens(said), iter(tokens(shown))
    return next((words[place : place + 6] for place, word in enumerate(words) if word not in left), [])
