"""The screen: the sandboxes above, and the chosen one below."""

import threading
from collections.abc import Callable, Hashable
from itertools import compress
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import DataTable, Footer, Static

from observer.text import printable
from observer.views.model import RunModel
from observer.views.summary import worst_first
from observer.views.top import panes
from observer.views.top.board import Board
from observer.views.words import duration

_REDRAW_SECONDS = 0.5
_TREE_TITLE = "Commands and processes"


class Table(DataTable[Text]):
    """A table that fits its columns to its width, and keeps the cursor on the same row as rows come and go."""

    def __init__(
        self, name: str, widths: panes.Columns | Callable[[panes.Rows, int], panes.Columns], title: str = ""
    ) -> None:
        """`widths` may be a function of the rows and of the table's own width."""
        super().__init__(id=name, classes="pane", cursor_type="row", cursor_foreground_priority="renderable")
        self.border_title = title or name.capitalize()
        self._widths = widths
        self._shown: panes.Rows = {}
        self.touched = False
        """Whether the user has pressed a key in the table or clicked it."""

    @property
    def chosen(self) -> Hashable | None:
        keys = list(self._shown)
        return keys[self.cursor_row] if self.cursor_row < len(keys) else None

    def show(self, rows: panes.Rows) -> None:
        if _look(rows) != _look(self._shown):
            self._fill(rows)

    def on_key(self) -> None:
        self.touched = True

    def on_mouse_down(self) -> None:
        self.touched = True

    def on_resize(self) -> None:
        self._fill(self._shown)

    def _fill(self, rows: panes.Rows) -> None:
        # The lower panes put new rows first, so their cursor stays at the top until the user moves it.
        chosen, scrolled = self.chosen if self.touched or self.id == "sandboxes" else None, self.scroll_y
        wanted = self._widths(rows, self.size.width) if callable(self._widths) else self._widths
        is_shown = [width != panes.HIDDEN for width in wanted.values()]
        columns = dict(compress(wanted.items(), is_shown))
        rest = self.size.width - sum(width + 2 for width in columns.values()) - 1
        widths = [width or max(8, rest) for width in columns.values()]
        self._shown = rows
        with self.prevent(DataTable.RowHighlighted):
            self.clear(columns=True)
            for title, width in zip(columns, widths, strict=True):
                self.add_column(title, width=width)
            self.add_rows(map(_fitted, compress(cells, is_shown), widths, columns) for cells in rows.values())
            self.scroll_y = self.scroll_target_y = scrolled
            self.move_cursor(row=list(rows).index(chosen) if chosen in rows else 0, scroll=False)


class Top(App[None]):
    CSS_PATH = "top.tcss"
    TITLE = "observer top"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]  # noqa: RUF012 (Textual's own attribute)
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,ctrl+c", "quit", "quit", key_display="q"),
        Binding("s,escape", "pane('sandboxes')", "sandboxes"),
        Binding("f", "pane('findings')", "findings"),
        Binding("p", "pane('processes')", "commands"),
        Binding("d", "pane('descriptors')", "fds"),
        Binding("c", "pane('connections')", "connections"),
        Binding("a", "everything", "all"),
    ]

    def __init__(self, board: Board) -> None:
        super().__init__()
        self._board = board
        self._drawn = -1
        self._everything = False

    def compose(self) -> ComposeResult:
        yield Table("sandboxes", panes.sandbox_columns)
        with VerticalScroll(id="findings", classes="pane"):
            yield Static("Waiting for a sandbox to start.", id="reasons")
        yield Static(id="plots")
        with Horizontal(id="details", classes="processes"):
            yield Table("processes", panes.PROCESSES, _TREE_TITLE)
            with Vertical(id="side"):
                yield Table("descriptors", panes.DESCRIPTORS)
                yield Table("connections", panes.CONNECTIONS)
        yield Footer()

    def on_mount(self) -> None:
        # This is a plain thread, because Textual waits for its workers at exit, and the source may stay silent.
        threading.Thread(target=self._board.follow, daemon=True).start()
        self.set_interval(_REDRAW_SECONDS, self._draw_news)
        self.call_after_refresh(self._draw)

    def on_resize(self) -> None:
        self._drawn = -1

    def on_data_table_row_highlighted(self, event: DataTable.RowHighlighted) -> None:
        if event.data_table.id == "sandboxes":
            self._draw()

    def action_pane(self, name: str) -> None:
        if name not in ("sandboxes", "findings"):
            self.query_one("#details").set_classes(name)
        self.call_after_refresh(self.query_one(f"#{name}").focus)

    def action_everything(self) -> None:
        self._everything = not self._everything
        self._table("processes").border_title = _TREE_TITLE + ", ended ones too" * self._everything
        self._draw()

    def _draw_news(self) -> None:
        if self._drawn != self._board.changes:
            self._draw()

    def _draw(self) -> None:
        board, sandboxes = self._board, self._table("sandboxes")
        with board.held() as runs:
            self._drawn = board.changes
            if board.error and not runs:
                self.exit()
            # Live runs keep their places, and ended ones follow: the worst first, and then the newest.
            live = [run_id for run_id, model in runs.items() if not model.verdict.finished]
            ended = [run_id for run_id, model in runs.items() if model.verdict.finished][::-1]
            ended.sort(key=lambda run_id: worst_first(runs[run_id].verdict))
            sandboxes.show({run_id: panes.sandbox(runs[run_id]) for run_id in (*live, *ended)})
            if not live and not sandboxes.touched:
                sandboxes.move_cursor(row=0)  # Select the worst run, rather than whichever was read first.
            sandboxes.border_title = f"Sandboxes: {len(live)} live, {len(ended) + board.dropped} ended"
            if board.ended:
                why = f": {printable(str(board.error))}" if board.error else ""
                sandboxes.border_subtitle = Text(f"not live{why}", "bold red" if why else "yellow")
            if model := runs.get(str(sandboxes.chosen)):
                self._draw_run(model)

    def _draw_run(self, model: RunModel) -> None:
        title = f"Findings of {model.verdict.name or model.verdict.run_id}, after {duration(model.now)}"
        self.query_one("#findings").border_title = Text(printable(title))
        self.query_one("#reasons", Static).update(panes.findings(model))
        self.query_one("#plots", Static).update(panes.plots(model, self.size.width - 2))
        self._table("processes").show(panes.processes(model, self._everything))
        self._table("descriptors").show(panes.descriptors(model))
        self._table("connections").show(panes.connections(model))

    def _table(self, name: str) -> Table:
        return self.query_one(f"#{name}", Table)


def _fitted(cell: Text, width: int, title: str) -> Text:
    if title == "sandbox" and len(cell) > width:  # The names in one job often differ only near their ends.
        head = width // 3
        cell = Text(f"{cell.plain[:head]}…{cell.plain[head + 1 - width :]}", cell.style)
    cell = cell.copy()
    cell.truncate(width, overflow="ellipsis")
    return cell


def _look(rows: panes.Rows) -> list[object]:
    """A comparable form of the rows. Rich compares texts without their style, and dictionaries ignore order."""
    return [(key, [(cell.plain, cell.style) for cell in cells]) for key, cells in rows.items()]
