"""How a figure is written. Its name ends in its unit."""

UNITS = {"rate": "/s", "us": " µs", "ms": " ms", "mb": " MB", "percent": " %", "bytes": " B"}


def text(figure, value, with_unit=False):
    """Three significant digits, and never an exponent."""
    rounded = float(f"{value:.3g}")
    number = f"{rounded:,.2f}".rstrip("0").rstrip(".")
    return number + (UNITS.get(figure.rpartition("_")[2], "") if with_unit else "")
