"""Results and displays, as iopub messages."""

import io
import re
import tokenize
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher

from . import _native, parents, subshells, wire

Bundle = dict[str, Any]

_SEMICOLON_ENDS_LINE = re.compile(r";[ \t]*(#|\r?$)", re.MULTILINE)
_NOT_CODE = (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.ENDMARKER)


def _publish(msg_type: str, data: Bundle, **fields: object) -> None:
    # A forked child has only its descriptors.
    if not _native.publish(msg_type, wire.with_bundle(data, **fields)) and "text/plain" in data:
        print(data["text/plain"])


class ResultHook(parents.HasParent, DisplayHook):
    """Shows the value of a cell's last expression."""

    # A plain attribute is faster than the trait that it replaces.
    shell: Any = None
    exec_result: Any = subshells.own("exec_result")

    def __call__(self, result: object = None) -> None:
        self.check_for_underscore()
        if result is None or self.quiet():
            return
        shell = self.shell
        data, metadata, error = shell.display_formatter.format_with_error(result)
        # A cell may have deleted it along with its own variables.
        shell.user_ns.setdefault("_oh", shell.history_manager.output_hist)
        self.update_user_ns(result)
        self.fill_exec_result(result)
        if data:
            count = self.prompt_count
            _publish("execute_result", data, metadata=metadata, execution_count=count)
            shell.history_manager.store_result_text(count, data.get("text/plain"))
        if error is not None:
            raise error

    def quiet(self) -> bool:
        """Whether the cell ends with a semicolon. IPython would look at the last stored cell."""
        source = self.exec_result.info.raw_cell if self.exec_result else ""
        if not _SEMICOLON_ENDS_LINE.search(source):
            return False
        tokens = tokenize.generate_tokens(io.StringIO(self.shell.transform_cell(source)).readline)
        return [token.string for token in tokens if token.type not in _NOT_CODE][-1:] == [";"]

    def cull_cache(self) -> None:
        """Forget the oldest result, without IPython's warning."""
        results = self.shell.user_ns["_oh"]
        oldest = next(iter(results))
        del results[oldest]
        self.shell.forget_hidden(f"_{oldest}")


class Publisher(parents.HasParent, DisplayPublisher):
    def publish(
        self,
        data: Bundle,
        metadata: Bundle | None = None,
        source: object = None,
        *,
        transient: Bundle | None = None,
        update: bool = False,
        **kwargs: object,
    ) -> None:
        self._validate_data(data, metadata)
        msg_type = "update_display_data" if update else "display_data"
        _publish(msg_type, data, metadata=metadata or {}, transient=transient or {})

    def clear_output(self, wait: bool = False) -> None:
        _native.publish("clear_output", wire.dumps({"wait": bool(wait)}))
