TRUTH = "lib 1.6 -> 1.7 (leak in b()); the leak in a() of 1.2 to 1.5 was mended in 1.6"


def lib(a, b):
    return f"old, new = [], []\ndef a():\n    {'old.append' if a else 'len'}(bytearray(100_000))\ndef b():\n    {'new.append' if b else 'len'}(bytearray(100_000))\n"


RELEASES = [("lib", f"1.{m}", lib(2 <= m <= 5, m >= 7), []) for m in range(9)]
JOB = "import lib\nfor step in range(200):\n    lib.a()\n    lib.b()\n"
ARGS = "--good lib==1.0 --bad lib==1.8 --no-reduce"
RIGHT = """culprits(answer) == [('lib', '1.6', '1.7')]"""
