"""A stand-in for `gh api`, with the endpoints for comments and Pages. Its state is the file API_STATE."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

PAGE_SIZE, LONGEST_COMMENT = 30, 65_536


def answer(state, method, path, fields, paginate):
    """The pages of the reply."""
    if len(fields.get("body", "")) > LONGEST_COMMENT:
        sys.exit("gh: Validation Failed (HTTP 422)")
    comments = state["comments"]
    match method, path.removeprefix("repos/us/app/").split("/"):
        case "GET", ["issues", "7", "comments"]:
            starts = range(0, len(comments) if paginate else 1, PAGE_SIZE)
            return [comments[start : start + PAGE_SIZE] for start in starts] or [[]]
        case "POST", ["issues", "7", "comments"]:
            comments.append({"id": len(comments), "user": {"login": "github-actions[bot]"}, **fields})
            return comments[-1:]
        case "PATCH", ["issues", "comments", number]:
            comments[int(number)] |= fields
            return [comments[int(number)]]
        case "GET", ["pages"] if state["pages"]:
            return [state["pages"]]
        case "POST", ["pages", "builds"] if state["pages"]:
            state["builds"] += 1
            return [{"status": "queued"}]
    sys.exit("gh: Not Found (HTTP 404)")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["api"])
    parser.add_argument("path")
    parser.add_argument("--method", "-X")
    parser.add_argument("--field", "-F", action="append", default=[])
    parser.add_argument("--jq", default=".")
    parser.add_argument("--paginate", action="store_true")
    parser.add_argument("--silent", action="store_true")
    given = parser.parse_args()
    if not os.environ.get("GH_TOKEN"):
        sys.exit("gh: To use GitHub CLI in a GitHub Actions workflow, set the GH_TOKEN environment variable.")
    fields = {
        name: Path(text[1:]).read_text("utf-8", "replace") if text.startswith("@") else text
        for name, text in (field.split("=", 1) for field in given.field)
    }
    file = Path(os.environ["API_STATE"])
    state = json.loads(file.read_bytes())
    pages = answer(state, given.method or ("POST" if fields else "GET"), given.path, fields, given.paginate)
    file.write_text(json.dumps(state), "utf-8")
    for page in [] if given.silent else pages:
        subprocess.run([os.environ["JQ"], "-r", given.jq], input=json.dumps(page).encode(), check=True)


if __name__ == "__main__":
    main()
