"""The figure that every plot returns. Import it late, since it imports matplotlib."""

import io
from typing import Any

import matplotlib.figure
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, ScalarFormatter
lazy from matplotlib import pyplot


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure that pyplot does not hold, so a notebook shows it once and a loop leaks nothing."""

    _finished = False

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        FigureCanvasAgg(self)

    def finish(self) -> None:
        """Take the labels so far as plain text, `$` included. The first drawing does this at the latest."""
        if self._finished:
            return
        self._finished = True
        numbers: set[Text] = set()
        for axis in (axis for ax in self.axes for axis in (ax.xaxis, ax.yaxis)):
            if isinstance(axis.get_major_formatter(), LogFormatter | ScalarFormatter):
                numbers.update(axis.findobj(Text))
                numbers.discard(axis.label)
        for text in set(self.findobj(Text)) - numbers:
            text.set_parse_math(False)

    def draw(self, renderer: RendererBase) -> None:
        self.finish()
        super().draw(renderer)

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot and show it: in a script, in a window that stays until it is closed."""
        if self.canvas.manager is None or not pyplot.fignum_exists(self.canvas.manager.num):
            pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]
        pyplot.show()

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()
