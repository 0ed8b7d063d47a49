"""Formats measurements as rows of the Markdown tables in docs/performance.md."""

from bench.measure import MIB, Sample

HEADER = "| Work / peer | Table | tdferry | Peer | Result | Target |\n|---|---|---|---|---|---|"

# The targets for the peak memory of each mapper, and for output size relative to the baseline's.
MAX_MAPPER_MIB = 128
MAX_SIZE_RATIO = 1.05


def format_sample(sample: Sample) -> str:
    """Returns the time of `sample`, and its output size and peak memory if they are significant."""
    decimal_places = 3 if sample.seconds < 0.5 else 2
    parts = [f"{sample.seconds:.{decimal_places}f} s"]
    if sample.output_bytes > MIB:
        parts.append(f"{sample.output_bytes / MIB:.0f} MiB out")
    if sample.peak_mib:
        parts.append(f"{sample.peak_mib:.0f} MiB peak")
    return ", ".join(parts)


def format_time_ratio(sample: Sample, baseline: Sample, decimal_places: int = 2) -> str:
    """Returns the time of `sample` as a multiple of the time of `baseline`."""
    return f"{sample.seconds / baseline.seconds:.{decimal_places}f}× its time"


def format_row(
    label: str,
    table_name: str,
    measurement: Sample | str,
    baseline: Sample | str = "",
    *,
    result: str = "",
    target: str = "",
    meets_target: bool = True,
) -> str:
    """Returns a row under HEADER. `measurement` is tdferry's."""
    if not meets_target:
        target += ": MISSED"

    cells = [label, table_name, measurement, baseline, result, target]
    texts = [format_sample(cell) if isinstance(cell, Sample) else cell for cell in cells]
    return f"| {' | '.join(texts)} |"


def format_speedup_row(
    label: str, table_name: str, sample: Sample, baseline: Sample, *, min_speedup: float, compare_size: bool = False
) -> str:
    """Returns a row whose target is `min_speedup` and, with `compare_size`, also MAX_SIZE_RATIO."""
    speedup = baseline.seconds / sample.seconds
    result = f"{speedup:.1f}× faster"
    meets_target = speedup >= min_speedup

    if compare_size:
        size_ratio = sample.output_bytes / max(baseline.output_bytes, 1)
        result += f", {size_ratio:.0%} of the size"
        meets_target = meets_target and size_ratio <= MAX_SIZE_RATIO

    target = f"{min_speedup}×"
    return format_row(label, table_name, sample, baseline, result=result, target=target, meets_target=meets_target)


def format_memory_row(
    label: str, table_name: str, sample: Sample, baseline: Sample | str = "", *, result: str = "", max_mib: int
) -> str:
    """Returns a row whose target is a peak memory of at most `max_mib`."""
    target = f"{max_mib} MiB"
    meets_target = sample.peak_mib <= max_mib
    return format_row(label, table_name, sample, baseline, result=result, target=target, meets_target=meets_target)
