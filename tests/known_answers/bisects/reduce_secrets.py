TRUTH = "no FAKE... value is in the bundle: each has a name that says token, secret, password or key"
CHECK = "kept = []\ndef get(*keys):\n    assert len(keys) == 7 and all(len(key) > 8 for key in keys)\n"
RELEASES = [
    ("client", "1.0", CHECK, []),
    ("client", "2.0", CHECK + "    kept.append(bytearray(100_000))\n", []),
]
JOB = """import os, client
API_TOKEN: str = "FAKEannotated01"
apiKey = "FAKEcamelcase02"
password = os.environ.get("DB_PASSWORD", "FAKEdefault03")
SECRET = b"FAKEbytes04"
TOKEN = "FAKEplain05"
auth = "Bearer FAKEbearer06"
dsn = "host=db password=FAKEdsn07"
for step in range(200):
    client.get(API_TOKEN, apiKey, password, SECRET, TOKEN, auth, dsn)
"""
COMMAND = "python job.py --accessToken FAKEoption08 --api-key FAKEoption09"
SETTINGS = "env.PGPASSWORD=FAKEenv10,env.DB_PWD=FAKEenv11,env.HF_TOKEN=FAKEenv12"
ARGS = f"--good client==1.0,{SETTINGS} --bad client==2.0,{SETTINGS} --reduce-budget 20s --out bundle"
RIGHT = """bundle and "FAKE" not in bundle"""
