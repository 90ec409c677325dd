"""What each library needs so that its output reaches the caller."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from typing import TYPE_CHECKING, Any

from IPython.display import display

from ..import_hook import when_imported
from . import audience, axis_notes, font_fallback

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

INLINE_MODULE = "matplotlib_inline.backend_inline"
MAX_SAVED_IMAGES_SHOWN = 20

# pandas fits tables to 80 characters, which hides or wraps columns that an agent must see.
AGENT_TABLE_OPTIONS = {
    "display.max_columns": 200,
    "display.expand_frame_repr": False,
    "display.max_colwidth": 200,
}


def adapt(shell: InteractiveShell) -> None:
    # First in line, so that figures are gone before pyplot's own hook would draw them again.
    shell.events.register("post_execute", functools.partial(_show_new_figures, shell))
    when_imported("matplotlib", _choose_inline_backend)
    when_imported(INLINE_MODULE, functools.partial(_finish_inline_setup, shell))
    when_imported("matplotlib.backend_bases", _show_without_a_screen)
    when_imported("matplotlib.axis", axis_notes.watch_matplotlib)
    when_imported("matplotlib.text", font_fallback.install)
    when_imported("pandas", _widen_tables_for_agents)
    when_imported("pandas.plotting._matplotlib.core", axis_notes.watch_pandas)
    when_imported("PIL.Image", _show_saved_images)
    when_imported("PIL.ImageShow", _prefer_inline_viewer)
    when_imported("plotly.io._renderers", _adapt_plotly_renderers)


def _show_new_figures(shell: Any) -> None:
    if inline := sys.modules.get(INLINE_MODULE):
        earlier = shell.reported
        inline.flush_figures()
        if shell.reported is earlier or not audience.is_agent():
            return
        if shell.last_execution_result.success:
            # It only shows what a figure raised, and an agent would take the cell for a success.
            shell.last_execution_result.error_in_exec = shell.reported
        elif earlier:
            # The last error shown is taken for the cell's.
            shell.showtraceback((type(earlier), earlier, earlier.__traceback__))


def _choose_inline_backend(matplotlib: Any) -> None:
    # Setting MPLBACKEND instead would reach child processes, which cannot draw inline.
    if not os.environ.get("MPLBACKEND"):
        matplotlib.rcParams["backend"] = f"module://{INLINE_MODULE}"
    # matplotlib-inline calls this, which came with matplotlib 3.7.
    if not hasattr(matplotlib.RcParams, "_get"):
        matplotlib.RcParams._get = dict.__getitem__


def _finish_inline_setup(shell: Any, inline: Any) -> None:
    """With an older matplotlib it waits for the next cell, and this cell's figures are lost."""
    matplotlib = sys.modules["matplotlib"]
    backend = dict.get(matplotlib.rcParams, "backend")
    is_set_up = inline.InlineBackend.instance(parent=shell) in shell.configurables
    if backend == f"module://{INLINE_MODULE}" and not is_set_up:
        matplotlib.interactive(True)
        inline.configure_inline_support(shell, backend)


def _show_without_a_screen(backend_bases: Any) -> None:
    """Scripts choose the Agg backend, whose show() would lose an agent every later chart."""
    original_show = backend_bases.FigureManagerBase.show
    shown = weakref.WeakSet[Any]()

    @functools.wraps(original_show)
    def show(manager: Any) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if not (pyplot and audience.is_agent() and pyplot.get_backend().lower() == "agg"):
            original_show(manager)
            return
        # As in a script, figures stay open, and show() comes to each of them every time.
        figure = manager.canvas.figure
        if figure not in shown or figure is pyplot.gcf():
            shown.add(figure)
            display(figure)

    backend_bases.FigureManagerBase.show = show


def _widen_tables_for_agents(pandas: Any) -> None:
    defaults = {name: pandas.get_option(name) for name in AGENT_TABLE_OPTIONS}

    def switch(agent: bool) -> None:
        old, new = (defaults, AGENT_TABLE_OPTIONS) if agent else (AGENT_TABLE_OPTIONS, defaults)
        for name, value in new.items():
            set_by_user = pandas.get_option(name) != old[name]
            if not set_by_user:
                pandas.set_option(name, value)

    audience.follow(switch)


def _adapt_plotly_renderers(module: Any) -> None:
    class Renderer(module.PlotlyRenderer):
        def to_mimebundle(self, fig_dict: Any) -> Any:
            bundle = super().to_mimebundle(fig_dict)
            if audience.is_agent():
                from . import spec_charts

                bundle |= spec_charts.bundle_of_plotly(*bundle.values())
            return bundle

    for name in list(module.renderers):
        if type(module.renderers[name]) is module.PlotlyRenderer:
            module.renderers[name] = Renderer(module.renderers[name].config)
    # In any kernel but ipykernel, plotly would also send its own megabytes of JavaScript.
    if not os.environ.get("PLOTLY_RENDERER"):
        module.renderers.default = "plotly_mimetype"


def _prefer_inline_viewer(image_show: Any) -> None:
    image_show.register(image_show.IPythonViewer(), 0)


def _show_saved_images(image_module: Any) -> None:
    """Show an agent the images that its own code saves by name, as E2B does."""
    original_save = image_module.Image.save
    saved = audience.CellTally()

    @functools.wraps(original_save)
    def save(image: Any, fp: Any, *args: Any, **kwargs: Any) -> None:
        original_save(image, fp, *args, **kwargs)
        called_by_cell = sys._getframe(1).f_globals.get("__name__") == "__main__"
        if not (called_by_cell and audience.is_agent() and isinstance(fp, str | os.PathLike)):
            return
        shown = saved.count
        saved.add(1)
        if shown < MAX_SAVED_IMAGES_SHOWN:
            display(image)
        elif shown == MAX_SAVED_IMAGES_SHOWN:
            print(f"[only the first {shown} saved images are shown]", file=sys.stderr)

    image_module.Image.save = save
