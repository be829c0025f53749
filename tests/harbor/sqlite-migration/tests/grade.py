import json
import sqlite3

db = sqlite3.connect("/app/shop.db")
rows = db.execute("select * from orders order by id").fetchall() == [(1, 450), (2, 1999), (3, 29)]
version = db.execute("pragma user_version").fetchone() == (2,)
print(json.dumps({"reward": int(rows and version), "rows": int(rows), "version": int(version)}))
