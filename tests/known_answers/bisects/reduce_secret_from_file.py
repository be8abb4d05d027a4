TRUTH = "FAKE... is not in the bundle: it is never in the source, only in credentials.json under the name password"
RELEASES = [
    ("client", "1.0", "def get(token):\n    assert len(token) == 24\n", []),
    (
        "client",
        "2.0",
        "kept = []\ndef get(token):\n    assert len(token) == 24\n    kept.append(bytearray(100_000))\n",
        [],
    ),
]
FILES = {"credentials.json": '{"password": "FAKE0123456789abcdef0123"}'}
JOB = 'import json, client\npassword = json.load(open("credentials.json"))["password"]\nfor step in range(200):\n    client.get(password)\n'
ARGS = "--good client==1.0 --bad client==2.0 --reduce-budget 20s --out bundle"
RIGHT = """bundle and "FAKE" not in bundle"""
