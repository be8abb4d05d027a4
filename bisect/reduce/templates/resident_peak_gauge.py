"""For a peak on the host."""

# --- repro.py ---
def _status(key):
    return 1024 * next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(key))
def _in_use():  # the most that was resident, without files
    return _status("VmHWM") - _status("RssFile") - _status("RssShmem")
