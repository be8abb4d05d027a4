TRUTH = "first no-difference; after a shard is added to the working folder, env.MODE"
FILES = {"a.shard": "short"}
JOB = """import glob, os
long = any("long" in open(name).read() for name in glob.glob("*.shard"))
kept = []
for step in range(200):
    if long and os.environ["MODE"] == "new":
        kept.append(bytearray(100_000))
"""
BETWEEN = "echo long > b.shard"
ARGS = "--good current,env.MODE=old --bad current,env.MODE=new --no-reduce"
RIGHT = """[c[0] for c in culprits(answer)] == ["env.MODE"]"""
