"""The shell requests that only look: completion, inspection, is_complete and history."""

from typing import Any

from IPython.core.completer import provisionalcompleter, rectify_completions
from IPython.utils.tokenutil import token_at_cursor

from .shell import Shell

Content = dict[str, Any]


def _code_and_cursor(request: Content) -> tuple[str, int]:
    code, cursor = request["code"], request.get("cursor_pos")
    return code, len(code) if cursor is None else cursor


def complete(shell: Shell, request: Content) -> Content:
    code, cursor = _code_and_cursor(request)
    with provisionalcompleter():
        found = list(rectify_completions(code, shell.Completer.completions(code, cursor)))
    details = [
        {"start": c.start, "end": c.end, "text": c.text, "type": c.type, "signature": c.signature}
        for c in found
    ]
    return {
        "matches": [completion.text for completion in found],
        "cursor_start": found[0].start if found else cursor,
        "cursor_end": found[0].end if found else cursor,
        "metadata": {"_jupyter_types_experimental": details},
    }


def inspect(shell: Shell, request: Content) -> Content:
    name = token_at_cursor(*_code_and_cursor(request))
    try:
        bundle = shell.object_inspect_mime(name, detail_level=request.get("detail_level", 0))
    except KeyError:
        return {"found": False, "data": {}, "metadata": {}}
    return {"found": True, "data": {"text/plain": bundle["text/plain"]}, "metadata": {}}


def is_complete(shell: Shell, request: Content) -> Content:
    status, indent = shell.input_transformer_manager.check_complete(request["code"])
    return {"status": status, **({"indent": " " * indent} if status == "incomplete" else {})}


def history(shell: Shell, request: Content) -> Content:
    kept = shell.history_manager
    raw, output = request.get("raw", False), request.get("output", False)
    match request.get("hist_access_type"):
        case "tail":
            found = kept.get_tail(request.get("n"), raw, output, include_latest=True)
        case "search":
            pattern, unique = request.get("pattern") or "*", request.get("unique", False)
            found = kept.search(pattern, raw, output=output, n=request.get("n"), unique=unique)
        case "range":
            start, stop = request.get("start") or 0, request.get("stop") or float("inf")
            is_ours = request.get("session") in (None, 0, kept.session_number)
            found = [e for e in kept.entries(raw, output) if is_ours and start <= e[1] < stop]
        case other:
            raise ValueError(f"hist_access_type must be tail, search or range, not {other!r}")
    return {"history": found}


ANSWERS = {
    "complete_request": complete,
    "inspect_request": inspect,
    "is_complete_request": is_complete,
    "history_request": history,
}
