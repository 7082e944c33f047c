"""Amounts as people read them."""


def duration(seconds: float) -> str:
    """The two largest units, such as "3m 20s"."""
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d {hours}h" if days else f"{hours}h {minutes}m"
    return f"{minutes}m {rest}s" if minutes else f"{rest}s"


def size(mebibytes: float) -> str:
    for unit in ("MB", "GB"):
        if mebibytes < 1024:
            return f"{mebibytes:.0f} {unit}" if mebibytes >= 100 else f"{mebibytes:.3g} {unit}"
        mebibytes /= 1024
    return f"{mebibytes:.3g} TB"


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
