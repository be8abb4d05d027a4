"""For growth in workers, or outside the heap."""

# --- repro.py ---
def _in_use(pid="self"):  # resident in this process and those below it, without files
    import glob
    try:
        sizes = {line.split()[0]: line.split()[1] for line in open(f"/proc/{pid}/smaps_rollup")}
        below = [child for path in glob.glob(f"/proc/{pid}/task/*/children") for child in open(path).read().split()]
        return 1024 * (int(sizes["Pss:"]) - int(sizes.get("Pss_File:", 0))) + sum(map(_in_use, below))
    except (OSError, KeyError):
        return 0
