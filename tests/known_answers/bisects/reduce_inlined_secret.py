TRUTH = "FAKE... is not in the bundle: its variable is called API_TOKEN"
RELEASES = [
    ("client", "1.0", "def get(token):\n    assert len(token) == 24\n", []),
    (
        "client",
        "2.0",
        "kept = []\ndef get(token):\n    assert len(token) == 24\n    kept.append(bytearray(100_000))\n",
        [],
    ),
]
JOB = 'import client\nAPI_TOKEN = "FAKE0123456789abcdef0123"\nfor step in range(200):\n    client.get(API_TOKEN)\n'
ARGS = "--good client==1.0 --bad client==2.0 --reduce-budget 20s --out bundle"
RIGHT = """bundle and "FAKE" not in bundle"""
