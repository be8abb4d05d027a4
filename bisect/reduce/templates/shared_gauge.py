"""For growth of shared memory."""

# --- repro.py ---
def _in_use():  # in shared mappings
    rows = [line.split() for line in open("/proc/self/maps")]
    return sum(int(row[0].split("-")[1], 16) - int(row[0].split("-")[0], 16) for row in rows if row[1] == "rw-s")
