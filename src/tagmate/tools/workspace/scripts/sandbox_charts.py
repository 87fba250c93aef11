"""A matplotlib back end whose `show` leaves each figure where Tagmate will post it from."""

import os
import shutil
from pathlib import Path
from typing import Any

from matplotlib._pylab_helpers import Gcf
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg


class Manager(FigureManagerBase):
    def show(self) -> None:
        folder = Path(os.environ["CHARTS"])
        folder.mkdir(parents=True, exist_ok=True)
        saved = getattr(self.canvas, "saved", None)
        if saved and saved.suffix == ".png" and saved.is_file():
            # The same bytes, so that sharing the saved file as well posts nothing twice.
            shutil.copyfile(saved, folder / saved.name)
        else:
            path = folder / f"chart-{len(list(folder.iterdir())) + 1}.png"
            self.canvas.figure.savefig(path, dpi=150, bbox_inches="tight")
        Gcf.destroy(self)


class FigureCanvas(FigureCanvasAgg):
    manager_class = Manager
    saved: Path | None = None

    def print_figure(self, filename: Any, *args: Any, **options: Any) -> Any:
        self.saved = Path(filename if isinstance(filename, str | Path) else "").absolute()
        return super().print_figure(filename, *args, **options)


def show(*, block: bool | None = None, unsaved_only: bool = False) -> None:
    for manager in Gcf.get_all_fig_managers():
        if manager.canvas.figure.axes and not (
            unsaved_only and getattr(manager.canvas, "saved", None)
        ):
            manager.show()
