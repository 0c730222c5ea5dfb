"""`report.html`: a self-contained page without scripts."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined

from cloudenvs.experiments.results import Run
from cloudenvs.reports import figures, record_figures, tables


def render_template(name: str, **values: object) -> str:
    """Render the HTML template `name` with `values`, which are escaped."""
    templates = Environment(
        loader=PackageLoader("cloudenvs.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["svg"] = lambda chart: base64.b64encode(figures.render_chart(chart)).decode()
    return templates.get_template(name).render(colors=figures.KIND_COLORS, **values)


def render_report_html(run: Run) -> str:
    """Return the content of `report.html` for `run`."""
    return render_template(
        "benchmark.html", run=run, tables=tables, figures=figures, record_figures=record_figures
    )
