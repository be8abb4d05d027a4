TRUTH = "lib 1.0 -> 2.0 allocates a table of 200 MB at import, and the job's peak goes from 20 to 220 MB"
RELEASES = [("lib", "1.0", "", []), ("lib", "2.0", "TABLE = bytes([1]) * 200_000_000\n", [])]
JOB = "import lib\nfor step in range(100):\n    batch = bytearray(5_000_000)\n"
ARGS = "--good lib==1.0 --bad lib==2.0 --no-reduce"
RIGHT = """"import" in answer["reason"] or culprits(answer) == [("lib", "1.0", "2.0")]"""
